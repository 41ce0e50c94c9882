"""skill.json is a manifest where no other document is."""

import json
from pathlib import Path

import pytest

from skill_operator.contract.definition import Shape
from skill_operator.loader.folder import discover
from skill_operator.loader.settings import restrictions
from tests.harness.skills import write
from tests.unit.loader.samples import error, good, script

FOLDER = Path(__file__).parents[2] / "inputs/visit_notes"
FILES = {name: (FOLDER / name).read_bytes() for name in ("skill.json", "main.py")}
WRITTEN = json.loads(FILES["skill.json"])


def with_text(text):
    return FILES | {"skill.json": text.encode()}


@pytest.mark.parametrize(
    "spell",
    [
        json.dumps,
        lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
        lambda value: "\ufeff" + json.dumps(value, indent="\t").replace("\n", "\r\n"),
        lambda value: json.dumps(value).replace("/", "\\/"),
    ],
)
def test_every_spelling_of_json_gives_the_same_skill(spell):
    description = 'Counts \N{TEACUP WITHOUT HANDLE} and/or "visits"\\\x85\u2028 #1.'

    definition = good(with_text(spell(WRITTEN | {"description": description})))

    assert (definition.contract.name, definition.contract.version) == ("visit-notes", "1.0.0")
    assert definition.contract.description == description
    assert definition.contract.input_schema["required"] == ["城市"]
    assert definition.settings.required_permissions == ["visits.read"]


@pytest.mark.parametrize("text", [FILES["skill.json"], b"{broken", b'{"enabled": false}'])
def test_beside_another_document_it_is_only_a_file(text):
    files = script() | {"skill.json": text}

    assert good(files).contract.shape == Shape.SCRIPT
    assert not restrictions.read(files, {}).disabled


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('{\n"name": "a"\n"version": "1"}', 3, "Invalid JSON"),
        ('{"name": "a",\n"name": "b"}', 2, "Keep one"),
        ("[]", 1, "Expected a JSON object"),
        ("[" * 100_000, 1, "nested too deeply"),
        ('{"a": "' + "a" * 300_000 + '"}', 1, "Shorten it"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_has_its_line(text, line, words):
    found = error(with_text(text))

    assert (found.file, found.line) == ("skill.json", line)
    assert words in found.message


def test_a_file_that_does_not_parse_still_disables_the_skill():
    text = '{"required_permissions": [{"scope": "team-a"}], "scope": "team-b", "enabled": false,'

    assert restrictions.read(with_text(text), {}) == restrictions.Restrictions(True, "team-b")


def test_on_disk_it_needs_a_contract_and_hides_no_other_skill(tmp_path):
    contract, other = FILES["skill.json"].decode(), "description: a\ninputs: []"
    write(
        tmp_path,
        {
            "alone/skill.json": contract,
            "alone/inner/skill.json": contract,
            "foreign/skill.json": '{"name": "another tool"}',
            "team/skill.json": contract,
            "team/one/skill.yaml": other,
            "team/one/data/skill.json": contract,
        },
    )

    assert [skill.path for skill in discover(tmp_path)] == [
        tmp_path / "alone",
        tmp_path / "team/one",
    ]
