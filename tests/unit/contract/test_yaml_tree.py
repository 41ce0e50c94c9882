"""The one YAML reader, and the rules that all of its users therefore share."""

import re

import pytest
from typer.testing import CliRunner

from skill_operator.cli.main import app
from skill_operator.contract.diagnostics import Place
from skill_operator.contract.limits import MAX_YAML
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import read_file, read_mapping
from tests.unit.loader.samples import ROOT, error, manifest

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))
FAULTS = [
    ("a: 1\nb: 2\na: 3", 3, "The key 'a' is on lines"),
    ("a: 1\nb: " + "[" * 100 + "]" * 100, 2, "nested over 32 levels"),
    ("a: 1\nb: *none", 2, "names no anchor"),
    ("a: 1\nenv:\n\tb: 2", 3, "tabs"),
    ("a: é\nb: \x07", 2, "control characters"),
]


def read(text):
    return read_mapping(text, Place("file"))


def test_only_this_module_parses_yaml():
    parses = re.compile(r"\byaml\.(\w*load\w*|parse|scan|compose\w*)\(|from yaml import.*load")
    sources = (ROOT / "operator").rglob("*.py")
    assert [path.name for path in sources if parses.search(path.read_text())] == ["yaml_tree.py"]


@pytest.mark.parametrize(
    ("text", "as_written", "as_json"),
    [
        ("no", "no", False),
        ("'no'", "no", "no"),
        ("1.10", "1.10", 1.1),
        ("!!str 7", "7", "7"),
        ("0x10", "0x10", 16),
        ("~", None, None),
        ("2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z", "2026-01-02T03:04:05Z"),
        ("[&a {on: 1}, {<<: *a}]", [{"on": "1"}] * 2, [{"on": 1}] * 2),
    ],
)
def test_a_value_is_given_as_written_or_as_json(text, as_written, as_json):
    node = read(f"key: {text}").child("key")
    assert (node.as_written(), node.as_json()) == (as_written, as_json)


@pytest.mark.parametrize("text", [".inf", "!custom x", "!!set {a}", "{{name}}", "!!int x"])
def test_what_json_cannot_hold_is_refused_at_its_line(text):
    with pytest.raises(TextError, match=r"file, line 2: .* has no meaning in JSON"):
        read(f"a: 1\nb: {text}").as_json()


@pytest.mark.parametrize(("text", "line", "cause"), FAULTS)
def test_every_user_names_the_same_fault_and_line(tmp_path, text, line, cause):
    with pytest.raises(TextError, match=f"^file, line {line}: .*{cause}"):
        read(text)

    found = error(manifest(text))
    assert (found.line, cause in found.message) == (line + 1, True)

    file = tmp_path / "given.yaml"
    file.write_text(text, "utf-8")
    for command in (["eval", str(file)], ["lint", "--policy", str(file), "-n", "team"]):
        result = CliRunner().invoke(app, [*command, str(ROOT / "tests/inputs")])
        assert result.exit_code == 2
        assert re.search(f"given.yaml, line {line}: .*{cause}", result.stderr)


@pytest.mark.parametrize(
    ("text", "cause"),
    [(BOMB, "Aliases expand"), ("a: " + "x" * MAX_YAML, "is over")],
    ids=["aliases", "text"],
)
def test_size_is_limited_with_aliases_expanded(text, cause):
    with pytest.raises(TextError, match=cause):
        read(text)


def test_a_fault_at_the_end_is_on_the_last_line():
    with pytest.raises(TextError, match="file, line 1: Invalid YAML"):
        read("a: [")


def test_a_file_may_hold_many_documents_and_be_larger_than_a_manifest(tmp_path):
    (tmp_path / "all.yaml").write_text(f"---\n# empty\n---\na: {'x' * MAX_YAML}\n---\nb: 1\n")
    assert [list(each.entries) for each in read_file(tmp_path / "all.yaml")] == [["a"], ["b"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_may_be_saved_as_windows_does(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("a: 1\r\nb: café\r\n".encode(encoding))
    assert read_file(tmp_path / "a.yaml")[0].as_json() == {"a": 1, "b": "café"}


def test_a_file_in_a_code_page_is_refused_at_its_line(tmp_path):
    (tmp_path / "a.yaml").write_bytes("a: 1\nb: café\n".encode("cp1252"))
    with pytest.raises(TextError, match="line 2: The file is not UTF-8"):
        read_file(tmp_path / "a.yaml")
