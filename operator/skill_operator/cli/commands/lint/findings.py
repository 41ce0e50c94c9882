"""What `skillctl lint` found in each skill, as text, as CI annotations and as JSON."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import quote

from skill_operator.cli.commands.lint.repository import differences
from skill_operator.contract.definition import Contract
from skill_operator.contract.diagnostics import Diagnostic, Report
from skill_operator.loader.folder import SkillFolder
from skill_operator.loader.load import Draft, Review

_WIDEST = 200


@dataclass
class Findings:
    skill: SkillFolder
    name: str = ""
    contract: Contract | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.skill.path),
            "name": self.name,
            **{
                key: getattr(self.contract, key, None)
                for key in ("version", "description", "shape")
            },
            "ok": all(found.severity != "error" for found in self.diagnostics),
            "diagnostics": [asdict(found) for found in self.diagnostics],
        }

    def excerpts(self) -> Iterator[str]:
        for file, group in groupby(self.diagnostics, lambda found: found.file):
            path, diagnostics = self.skill.directory / file, list(group)
            # A file that the reader refused, such as a link that leads out, is not quoted.
            readable = diagnostics[0].code not in ("files", "limit") and path.is_file()
            lines = path.read_bytes().splitlines() if readable else []
            for found in diagnostics:
                yield f"{path}:{found.line}: {found.severity}[{found.code}]: {found.message}"
                for line in lines[found.line - 1 : found.line]:
                    yield f"{found.line:>5} | {line.decode('utf-8-sig', 'replace')[:_WIDEST]}"

    def annotations(self) -> Iterator[str]:
        for found in self.diagnostics:
            file = _escape(os.path.relpath(self.skill.directory / found.file), "%\r\n:,")
            message = _escape(found.message, "%\r\n")
            yield f"::{found.severity} file={file},line={found.line},title={found.code}::{message}"


def lint_skills(skills: Iterable[SkillFolder], reviews: Sequence[Review]) -> list[Findings]:
    homes: dict[str, Path] = {}
    return [_lint_skill(skill, reviews, homes) for skill in skills]


def _lint_skill(skill: SkillFolder, reviews: Sequence[Review], homes: dict[str, Path]) -> Findings:
    findings = Findings(skill)

    def review(draft: Draft, report: Report) -> None:
        findings.contract = draft.contract
        for each in reviews:
            each(draft, report)
        name = draft.contract.name
        if (first := homes.setdefault(name, skill.path)) != skill.path:
            at = next(
                (node.at for node in draft.documents.all("name")), draft.configuration.place()
            )
            message = f"{first} has the name {name} too. To serve both together, rename one."
            report.warning(at, "duplicate-name", message)

    loaded = skill.load(review=review)
    findings.name, findings.diagnostics = (
        loaded.name,
        loaded.diagnostics + differences(skill, loaded),
    )
    return findings


def _escape(text: str, special: str) -> str:
    return text.translate({ord(each): quote(each) for each in special})
