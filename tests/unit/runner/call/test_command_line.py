"""Only the path of a skill's program is rewritten in a command, and only where it is run."""

import pytest

from skill_operator.runner.call import command_line


def read(command):
    return command_line.read(command, "/s", {"x.ts": ["tsx", "/s/x.ts"]}.get)


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("x.ts a", "tsx /s/x.ts a"),
        ("A=1 time './x.ts' x.ts", "A=1 time tsx /s/x.ts x.ts"),
        ("npx -y bun x.ts", "npx -y bun /s/x.ts"),
        (
            "a && /bin/node --inspect x.ts | uv run x.ts",
            "a && /bin/node --inspect /s/x.ts | uv run /s/x.ts",
        ),
        ("n=$(node x.ts)\nif x.ts; then :; fi", "n=$(node /s/x.ts)\nif tsx /s/x.ts; then :; fi"),
        ("cat <<'E' >f\nx.ts\nit's\nE\nx.ts", "cat <<'E' >f\nx.ts\nit's\nE\ntsx /s/x.ts"),
        ("ls {baseDir}/a ${baseDir}", "ls /s/a ${baseDir}"),
        ("cat x.ts; >x.ts echo", None),
        ("echo 'a; x.ts' \"node x.ts\" # node x.ts", None),
        ("cat <<E\nnode x.ts", None),
        ("echo 'unclosed \\", None),
    ],
)
def test_rewriting(command, text):
    assert read(command).text == (text or command)


def test_words_are_sorted_by_what_becomes_of_them():
    found = read("mkdir -p a; cd b; c --in=d 'e f' >g <h; python -c 'open(\"i/j\")'")
    assert (found.outputs, found.entered) == (["-p", "a", "g"], ["b"])
    assert {"d", "e f", "h"} <= set(found.arguments) and "i/j" in found.quoted


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("python a.py --n=1,2 é", ["python", "a.py", "--n=1,2", "é"]),
        ("""\n a 'b $c' "d;'" '' e"f"\t\n""", ["a", "b $c", "d;'", "", "ef"]),
        *((f"a {syntax}", []) for syntax in ("$b", '"$b"', "`b`", "*", "?", "[b]", "{b,c}", "~")),
        *((f"a {syntax}", []) for syntax in (">b", "<b", "| b", "; b", "&", "\nb", "# b", "\\b")),
        *((f"a {syntax}", []) for syntax in ("'b", '"b\\"', "(b)", "b\rc", "!b", "b\xa0c")),
    ],
)
def test_only_a_command_without_shell_syntax_is_plain(command, words):
    assert command_line.plain_words(command) == words
