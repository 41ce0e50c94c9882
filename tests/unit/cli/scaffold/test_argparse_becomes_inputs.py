"""What a caller sends is what argparse gives the script."""

import argparse
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.cli.scaffold import new_skill
from skill_operator.cli.scaffold.argparse_source import UnsupportedScript
from skill_operator.contract.schema.checker import Checker
from skill_operator.loader.load import load
from skill_operator.runner.call.flags import arguments


@pytest.fixture(scope="module")
def tool(tmp_path_factory):
    def tool(body, subcommand=None):
        source = f"import argparse\np = argparse.ArgumentParser()\n{body}\n"
        script = tmp_path_factory.mktemp("script") / "tool.py"
        script.write_text(source)
        loaded = load(new_skill.from_script("tool", script, subcommand), "tool")
        assert loaded.diagnostics == []
        contract = loaded.definition.contract
        scope = {}
        exec(source, scope)
        assert isinstance(scope["p"], argparse.ArgumentParser)

        def call(sent):
            flags = json.loads(json.dumps([f.model_dump() for f in contract.flags], sort_keys=True))
            return vars(scope["p"].parse_args(arguments(flags, Checker(contract).input(sent))))

        return call

    return tool


@pytest.mark.parametrize(
    ("declared", "sent", "seen"),
    [
        ("'-n', '--top-n', type=int, default=3", {"top_n": "-7"}, {"top_n": -7}),
        ("'-n', default='no'", {}, {"n": "no"}),
        ("'--x', dest='y', choices=('1.10', 'b')", {"y": "1.10"}, {"y": "1.10"}),
        ("'--x', action='store_true'", {"x": False}, {"x": False}),
        ("'--no-x', dest='x', action='store_false'", {"no_x": True}, {"x": False}),
        ("'--x', action=argparse.BooleanOptionalAction", {"x": False}, {"x": False}),
        ("'-v', action='count', default=1", {"v": 2}, {"v": 3}),
        ("'--x', action='append', default=['a']", {"x": ["-b"]}, {"x": ["a", "-b"]}),
        ("'--x', action='append', default=['a']", {}, {"x": ["a"]}),
        ("'--x', nargs=2, type=float", {"x": [-1e-5, 2]}, {"x": [-1e-5, 2]}),
        ("'--x', nargs='*', default=['a']", {"x": []}, {"x": []}),
        ("'--x', nargs='+'", {"x": ["-h"]}, {"x": ["-h"]}),
        ("'files', nargs='+'", {"files_arg": ["-h", "a"]}, {"files": ["-h", "a"]}),
        ("'--stdin', action='store_true'", {"stdin_arg": True}, {"stdin": True}),
        ("'--x', type=str.upper, choices=['A']", {"x": "a"}, {"x": "A"}),
    ],
)
def test_one_argument(tool, declared, sent, seen):
    assert tool(f"p.add_argument({declared})")(sent) == seen


def test_defaults_do_not_change_what_the_script_sees(tool):
    call = tool(
        "g = p.add_mutually_exclusive_group()\n"
        "g.add_argument('--a', default='one'); g.add_argument('--b')\n"
        "p.add_argument('--c', default='old'); p.set_defaults(c='new')"
    )
    assert call({"b": "x"}) == {"a": "one", "b": "x", "c": "new"}


def test_a_subcommand_with_a_shared_function(tool):
    body = (
        "def common(p): p.add_argument('path')\n"
        "p.add_argument('--top'); s = p.add_subparsers(dest='c')\n"
        "a = s.add_parser('add'); common(a); a.add_argument('--n', type=int)\n"
        "b = s.add_parser('drop'); common(b)"
    )
    sent = {"top": "t", "path": "-p", "n": 1}
    assert tool(body, "add")(sent) == sent | {"c": "add"}
    with pytest.raises(UnsupportedScript, match="--subcommand: add, drop"):
        tool(body)


def test_any_text_stays_text(tool):
    call = tool("p.add_argument('-s'); p.add_argument('--long'); p.add_argument('word')")

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.text("-=hs @\n'é").filter(lambda text: text != "--"))
    def check(text):
        sent = {"s": text, "long": text, "word": text}
        assert call(sent) == sent

    check()


@pytest.mark.parametrize(
    ("sent", "cause"),
    [({"x": ["a", "-h"]}, "read as a flag"), ({"a": "--"}, "drops"), ({"b": "1"}, "send a too")],
)
def test_what_a_command_line_cannot_carry_is_refused(tool, sent, cause):
    call = tool(
        "p.add_argument('--x', nargs='+')\n"
        "p.add_argument('a', nargs='?'); p.add_argument('b', nargs='?')"
    )
    with pytest.raises(ValueError, match=cause):
        call(sent)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for n in 'ab': p.add_argument(n)", "built at run time"),
        ("p.add_argument('x', nargs=argparse.REMAINDER)", "REMAINDER"),
        ("p.add_argument('--x', action=Mine)", "custom action"),
        ("extend(p)", "elsewhere"),
        ("argparse.ArgumentParser(fromfile_prefix_chars='@')", "could become a flag"),
        ("def (", "not valid Python"),
    ],
)
def test_what_cannot_be_read_names_the_line(tool, body, cause):
    with pytest.raises(UnsupportedScript, match=cause) as raised:
        tool(body)
    assert raised.value.line == 3


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("  b: string", "has no flag"),
        ("  stdin: {type: string, flag: --in}", "built into"),
        ("  b: {type: object, flag: --b}", "cannot be a flag"),
        ("  b: {type: string, flag: b}", "Use --NAME"),
        ("  b: {type: string, flag: --b, style: count}", "count for an integer"),
        ("  b: {type: string, flag: subcommand}", "list its words"),
        ("outputs: {c: string}", "Remove `outputs`"),
    ],
)
def test_a_wrong_flag_in_a_manifest(rest, cause):
    manifest = f"name: t\ndescription: d\ninputs:\n  a: {{type: string, flag: --a}}\n{rest}\n"
    [error] = load({"manifest.yaml": manifest.encode(), "run.py": b""}, "t").errors
    assert (error.code, error.line) == ("flag", 5)
    assert cause in error.message
