"""Reads the file of requests, each with the skills that would serve it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from skill_operator.catalog.search.ranking import MAX_QUERY
from skill_operator.cli.output import USAGE_ERROR, fail
from skill_operator.contract import yaml_tree
from skill_operator.contract.definition import Mocks
from skill_operator.contract.diagnostics import Report
from skill_operator.contract.text import TextError
from skill_operator.contract.yaml_tree import Node
from skill_operator.loader import mocks


@dataclass(frozen=True)
class EvalCase:
    request: str
    needs: list[list[str]]
    """The request takes one skill of each list. With no list, it should be declined."""
    mocks: Mocks

    @property
    def wanted(self) -> list[str]:
        return [name for alternatives in self.needs for name in alternatives]

    def needs_met(self, names: Collection[str]) -> int:
        return sum(any(name in names for name in alternatives) for alternatives in self.needs)


def describe_needs(needs: list[list[str]]) -> str:
    return "; and ".join(map(", ".join, needs)) or "no skill"


def read_cases(file: Path) -> list[EvalCase]:
    try:
        documents = yaml_tree.read_file(file)
        if len(documents) != 1 or not documents[0].items:
            fail(f"{file} must be a list of {{request: TEXT, skills: [NAME, ...]}}", USAGE_ERROR)
        return [
            _case(entry, number, f"{file}, line {entry.at.line}")
            for number, entry in enumerate(documents[0].items, 1)
        ]
    except OSError as error:
        fail(f"cannot read {file}: {error}", USAGE_ERROR)
    except TextError as error:
        fail(f"cannot read {error}", USAGE_ERROR)


def _case(entry: Node, number: int, where: str) -> EvalCase:
    request = entry.child("request").value
    if isinstance(request, str) and not 0 < len(request.strip()) <= MAX_QUERY:
        fail(f"{where}: request {number} must have 1 to {MAX_QUERY} characters", USAGE_ERROR)
    skills, needs = _names(entry.child("skills")), entry.child("needs")
    groups = [_names(need) for need in needs.items or [needs] if need.value is not None]
    declined = entry.child("decline").as_json() is True
    forms = sum(map(bool, (skills, groups, declined)))
    if not isinstance(request, str) or forms != 1 or not all(groups):
        choice = "one of `skills`, `needs` and `decline: true`"
        fail(f"{where}: entry {number} needs a `request`, and {choice}", USAGE_ERROR)
    report = Report()
    given = mocks.read(entry.entries, report)
    for found in report.diagnostics:
        fail(f"{found.file}, line {found.line}: {found.message}", USAGE_ERROR)
    return EvalCase(request, [skills] if skills else groups, given or [])


def _names(node: Node) -> list[str]:
    return [each.text for each in node.items or [node] if each.value]
