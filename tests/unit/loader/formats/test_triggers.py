"""The forms in which skills write their triggers."""

import pytest

from skill_operator.contract.diagnostics import Report
from skill_operator.loader.documents import read_documents
from skill_operator.loader.formats.triggers import read_triggers


@pytest.mark.parametrize(
    ("front_matter", "expected"),
    [
        ("triggers: [pdf, 'yes,  please', pdf, 404]", ["pdf", "yes, please", "404"]),
        ("triggers: pdf, fill a form", ["pdf", "fill a form"]),
        ("trigger: 天气、“气温”，下雨", ["天气", "气温", "下雨"]),
        ("trigger-words: /review", ["/review"]),
        ("metadata: {triggers: 'a, b'}", ["a", "b"]),
        ("triggers: {keywords: {primary: [a]}, phrases: [b], schedule: noon}", ["a", "b"]),
        ("triggers: [{keyword: a}, {cron: '0 9 * * 1'}, '0 9 * * 1,3', '*']", ["a"]),
        ("trigger: always_on", []),
        ("triggers:", []),
        (f"triggers: [{'x' * 101}, a]", ["a"]),
        (f"triggers: {list(range(60))}", list(map(str, range(50)))),
    ],
)
def test_forms(front_matter, expected):
    text = f"---\ndescription: A guide.\n{front_matter}\n---\nSteps.\n"
    assert read_triggers(read_documents({"SKILL.md": text.encode()}, Report())) == expected
