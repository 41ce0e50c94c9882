import pytest

from skill_operator.loader.load import load
from tests.unit.loader.samples import SAMPLES, edited, error, good, manifest, typed, warnings

ROW = "| top | integer | no | 3 | How many words to list |"
EXAMPLE = '```json\n{"text": "tea or more tea", "top": 1}\n```'
A, B = '```json\n{"text": "a"}\n```', '```json\n{"text": ""}\n```'


def english(old, new):
    return edited("contract-en", old, new)


def test_a_chinese_contract_gives_examples_and_hints():
    contract = good(SAMPLES["contract-zh"]).contract
    expected = [(32, None), (33, None), (34, "E_SKILL_002")]
    assert [(example.line, example.error) for example in contract.examples] == expected
    assert contract.errors["E_SKILL_002"].hint == "拆成多个包裹"
    assert contract.input_schema["required"] == ["user_id", "grams"]


@pytest.mark.parametrize(
    ("title", "name", "version"),
    [("risk-score-v2.1", "risk-score-v2", "2.1"), ("Risk Score (V3)", "risk-score-v3", "3")],
)
def test_the_title_gives_name_and_version(title, name, version):
    contract = good(english("Word Count v1", title)).contract
    assert (contract.name, contract.version) == (name, version)


def test_keys_win_over_the_title():
    contract = good(typed("name: other\nversion: 1.10")).contract
    assert (contract.name, contract.version) == ("other", "1.10")


@pytest.mark.parametrize(
    ("old", "new", "standard"),
    [
        ("| integer |", "| int |", "'integer'"),
        ("| string |", "| str |", "'string'"),
        ("| yes |", "| Y |", "'yes'"),
        ("| yes |", "| ✅ |", "'yes'"),
        ("| yes |", "| 必填 |", "'是'"),
        ("| no |", "| 可选 |", "'否'"),
        ("| no |", "| optional |", "'no'"),
        ("| — |", "| - |", "'—'"),
    ],
)
def test_plain_spellings_are_read_with_the_canonical_one(old, new, standard):
    schema = good(SAMPLES["contract-en"]).contract.input_schema
    assert good(english(old, new)).contract.input_schema == schema
    [message] = warnings(english(old, new))
    assert f"Write {standard}" in message


@pytest.mark.parametrize(
    ("row", "field"),
    [
        ("| x | string[] | no | | |", {"type": "array", "items": {"type": "string"}}),
        ("| x | list | no | `[]` | |", {"type": "array", "default": []}),
        ("| x | string | no | `-` | |", {"type": "string", "default": "-"}),
        ("| x | string | no | None | |", {"type": "string"}),
        ("| x | string | no | none | |", {"type": "string", "default": "none"}),
        ("| x | string | no | 007 | |", {"type": "string", "default": "007"}),
        ("x | string | no | | a \\| b", {"type": "string", "description": "a | b"}),
        ("\n| x | boolean | no | False | |", {"type": "boolean", "default": False}),
    ],
)
def test_rows(row, field):
    assert good(english(ROW, f"{ROW}\n{row}")).contract.input_schema["properties"]["x"] == field


def test_reordered_columns_are_read_by_name():
    files = english("| Field | Type |", "| Type | Field |")
    for old, new in [(b"text | string", b"string | text"), (b"top | integer", b"integer | top")]:
        files["skill.md"] = files["skill.md"].replace(old, new)
    assert good(files).contract == good(SAMPLES["contract-en"]).contract
    assert len(warnings(files)) == 1


@pytest.mark.parametrize(
    ("old", "new", "code", "line"),
    [
        (ROW, "| top | integer | no | 3 |", "table-row", 13),
        (ROW, "| top | integer | no | 3 | a | b |", "table-row", 13),
        (ROW, "| top | integer | if x is set | 3 | |", "required", 13),
        (ROW, "| top | integer | no | three | |", "default", 13),
        (ROW, "| top | intger | no | 3 | |", "type", 13),
        (ROW, f"{ROW}\n{ROW}", "field", 14),
        ("Count v1", "Count-latest", "version", 4),
        ("scope: public", "version: latest", "version", 2),
        ("Word Count", "<skill-name>", "placeholder", 4),
        ("The text to count", "{{description}}", "placeholder", 12),
        ('"words": 4,', '"words": 4', "json", 19),
        ('"top": 1}', '"top": "many"}', "example", 25),
        ('"top": 1}', '"top": NaN}', "json", 25),
        *[
            (f"## {heading}", "## Other", "missing-part", 1)
            for heading in ("Description", "Input Parameters", "Output Format", "Examples")
        ],
        ("## Error Codes", "## Other", "missing-part", 1),
    ],
)
def test_a_fault_is_one_error_on_its_line(old, new, code, line):
    found = error(english(old, new))
    assert (found.code, found.file, found.line) == (code, "skill.md", line)


def test_all_faults_come_in_one_pass():
    files = typed("timeout: soon") | {"run.py": b"x = 1\nreturn"}
    files["skill.md"] = files["skill.md"].replace(b"| 3 |", b"|")
    found = [(each.file, each.line) for each in load(files, "x").errors]
    assert found == [("run.py", 2), ("skill.md", 2), ("skill.md", 13)]


@pytest.mark.parametrize(
    "section",
    [
        f"{A}\nThis fails with E_SKILL_001:\n{B}",
        f"{A}\nWorks.\n{B}\nFails with E_SKILL_001.",
        f"### Fine\n{A}\n### Empty\n{B}\nGives `E_SKILL_001`",
        f'{A}\nOutput:\n```\n{{}}\n```\n{B}\nOutput:\n```\n{{"error": "E_SKILL_001"}}\n```',
    ],
)
def test_a_named_code_belongs_to_its_own_example(section):
    examples = good(english(EXAMPLE, section)).contract.examples
    assert [(e.input["text"], e.error) for e in examples] == [("a", None), ("", "E_SKILL_001")]


def test_entrypoints():
    document = {"skill.md": SAMPLES["contract-en"]["skill.md"]}
    assert error(document).code == "entrypoint"
    assert "in the image" in error(document, {"image": "busybox"}).message
    assert "not among" in error(typed("entrypoint: go.py")).message
    spec = {"image": "busybox", "entrypoint": "/bin/cat"}
    assert good(document, spec).settings.entrypoint == "/bin/cat"
    assert good(document | {"run.py": b"print 1"}, {"image": "py2"}).settings.entrypoint == "run.py"


@pytest.mark.parametrize(
    ("field", "schema"),
    [
        ("{type: enum, values: [no, 1.10]}", {"type": "string", "enum": ["no", "1.10"]}),
        ("{values: [1, 2], default: 2}", {"type": "integer", "enum": [1, 2], "default": 2}),
        ("{type: string, default: 12:30}", {"type": "string", "default": "12:30"}),
        ("{type: boolean, default: no}", {"type": "boolean", "default": False}),
        ("{type: string, maxLength: 3}", {"type": "string", "maxLength": 3}),
        ("{type: number, nullable: true}", {"type": ["number", "null"]}),
        (
            "{properties: {b: string}, required: [b]}",
            {
                "type": "object",
                "properties": {"b": {"type": "string"}},
                "required": ["b"],
                "additionalProperties": False,
            },
        ),
    ],
)
def test_manifest_fields(field, schema):
    contract = good(manifest(f"inputs:\n  a: {field}")).contract
    assert contract.input_schema["properties"]["a"] == schema


@pytest.mark.parametrize(
    "field",
    [
        "{type: integer, minimum: low}",
        "{type: integer, minimum: 5, maximum: 1}",
        "{type: integer, maximum: 5, default: 6}",
        "{type: string, minimum: 1}",
        "{type: string, pattern: '(?=a)b'}",
        "{type: string, required: sometimes}",
        "{type: enum}",
    ],
)
def test_a_manifest_field_that_cannot_hold_is_an_error(field):
    assert error(manifest(f"inputs:\n  a: {field}")).line == 3


def test_manifest_examples_take_the_types_of_their_fields():
    text = "inputs: {a: string, n: integer}\nerrors: {E_1: Bad}\nexamples:\n- {a: no, n: 1}\n"
    examples = good(manifest(text + "- {input: {a: 1.10}, error: E_1}")).contract.examples
    expected = [({"a": "no", "n": 1}, None), ({"a": "1.10"}, "E_1")]
    assert [(example.input, example.error) for example in examples] == expected
    assert "`errors` lacks" in error(manifest(text + "- {input: {}, error: E_2}")).message


def test_an_expected_output_is_not_silently_ignored():
    files = manifest("inputs: []\noutputs: []\nexamples: [{input: {}, output: {total: 5}}]")
    [message] = warnings(files)
    assert message.startswith("'output' is not compared")


def test_a_canary_that_is_neither_on_nor_off_ships_nothing():
    loaded = load(manifest("inputs: []\noutputs: []\ncanary: {hash_field: caller}"), "a")
    assert ([found.code for found in loaded.errors], loaded.definition) == (["canary"], None)
