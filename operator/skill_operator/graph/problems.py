"""Finds what keeps a revision from using the skills that it declares, for lint and for status."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from skill_operator.api.revision import Revision
from skill_operator.base.object_key import ObjectKey
from skill_operator.contract.compatibility import breaking_changes
from skill_operator.contract.composition.settings import (
    MAX_NESTING,
    SkillMock,
    SkillReference,
    in_range,
    reference,
)
from skill_operator.contract.definition import Contract
from skill_operator.contract.schema.checker import Checker, Mismatch
from skill_operator.graph.graph import GraphNode, SkillGraph, key_of_reference
from skill_operator.loader.formats.workflow_types import type_errors

MISSING, STARTING = "DependencyMissing", "DependencyStarting"
CYCLE, UNMET, MISMATCH = "DependencyCycle", "DependencyUnmet", "DependencyMismatch"


class DependencyProblem(NamedTuple):
    reason: str
    message: str
    used: SkillReference | None = None
    """The declaration at fault."""
    file: str | None = None
    line: int | None = None
    """Known for a workflow's steps and for examples."""

    @classmethod
    def of(cls, revision: Revision, used: SkillReference, reason: str, message: str) -> Self:
        contract = revision.contract
        steps = contract.workflow.steps if contract.workflow else []
        lines = (call.line for step in steps for call in step.calls if reference(call.uses) == used)
        return cls(reason, message, used, contract.document, next(lines, None))

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}" if self.line else self.message


def problems_of(revision: Revision, graph: SkillGraph) -> list[DependencyProblem]:
    problems, chains = [], _Chains(revision, graph)
    for used in revision.settings.uses:
        node = graph.find(revision.namespace, used)
        found = (
            chains.fault(node) or _unfit(used, node, revision) if node else _missing(used, revision)
        )
        if found:
            problems.append(DependencyProblem.of(revision, used, *found))
    return list(dict.fromkeys([*problems, *_mismatches(revision, graph)]))


def _missing(used: SkillReference, revision: Revision) -> tuple[str, str]:
    if used.namespace in ("", revision.namespace):
        return MISSING, f"There is no skill {used.path}. Add it, or correct the name."
    fix = f"Its scope must be public or {revision.namespace}."
    return MISSING, f"There is no skill {used.path} that this namespace may use. {fix}"


def _unfit(used: SkillReference, node: GraphNode, revision: Revision) -> tuple[str, str] | None:
    if not node.serving:
        reason = STARTING if node.is_starting else MISSING
        return reason, f"{used.path} is starting, or has an error of its own."
    for offered in node.serving:
        version = offered.contract.version
        if not in_range(version, used.versions):
            has = f"is at version {version}" if version else "has no version"
            is_coming = node.latest and in_range(node.latest.contract.version, used.versions)
            reason = STARTING if is_coming and node.is_starting else UNMET
            return reason, f"It needs {used}, but {used.path} {has}."
        if not offered.has_code:
            return MISMATCH, f"{used.path} holds instructions, so it cannot be called."
        if str(used) == revision.settings.fallback and (
            changes := breaking_changes(revision.contract, offered.contract)
        ):
            return MISMATCH, f"The fallback {used.path} cannot stand in: {'; '.join(changes)}."
    return None


class _Chains:
    """Finds the chains of calls that come back to a revision's skill, or that go too deep."""

    def __init__(self, revision: Revision, graph: SkillGraph) -> None:
        self._own, self._graph = ObjectKey(revision.namespace, revision.skill), graph
        self._longest: dict[ObjectKey, list[ObjectKey]] = {self._own: [self._own]}

    def fault(self, node: GraphNode) -> tuple[str, str] | None:
        chain = [self._own, *self._chain(node, 0)]
        names = " → ".join(key.name for key in chain)
        if chain[-1] == self._own:
            return CYCLE, f"The skills call each other in a cycle: {names}. Remove one of these."
        if len(chain) - 1 > MAX_NESTING:
            return CYCLE, f"Calls may nest {MAX_NESTING} deep, and these go further: {names}."
        return None

    def _chain(self, node: GraphNode, depth: int) -> list[ObjectKey]:
        """Returns a chain from this skill that comes back, or else its longest."""
        if node.key not in self._longest and depth <= 4 * MAX_NESTING:
            self._longest[node.key] = []
            below = (used for each in node.revisions for used in self._graph.used_by(each))
            chains = [self._chain(used, depth + 1) for used in below]
            worst = max(chains, key=lambda each: (self._own in each, len(each)), default=[])
            self._longest[node.key] = [node.key, *worst]
        return self._longest.get(node.key, [])


def _mismatches(revision: Revision, graph: SkillGraph) -> Iterator[DependencyProblem]:
    """Checks a workflow's steps, and the outputs of mocks, against the stable contracts."""
    contract = revision.contract
    declared = {used.name: used for used in revision.settings.uses}

    def contract_of(text: str) -> Contract | None:
        used = reference(text)
        node = graph.find(revision.namespace, used)
        offered = node.serving[0] if node and node.serving else None
        fits = offered and offered.has_code and in_range(offered.contract.version, used.versions)
        return offered.contract if offered and fits else None

    if contract.workflow:
        for line, message in type_errors(contract, contract_of):
            yield DependencyProblem(MISMATCH, message, None, contract.document, line)
    for example in contract.examples:
        for mock in example.mocks or ():
            if not isinstance(mock, SkillMock) or not mock.output:
                continue
            if callee := contract_of(str(declared.get(reference(mock.skill).name, mock.skill))):
                try:
                    Checker(callee).output_text(mock.output.encode())
                except Mismatch as mismatch:
                    message = f"{mock.skill} could never give this mock's output ({mismatch})."
                    yield DependencyProblem(MISMATCH, message, None, example.file, example.line)


def broken_ranges(old: Revision, new: Revision, dependants: Iterable[GraphNode]) -> list[str]:
    """Names each skill that serves with a range which holds the old version and not the new one.

    One whose own edit takes the new version does not count, or each would wait for the other.
    """
    key = ObjectKey(new.namespace, new.skill)

    def refusing(user: Revision) -> Iterator[SkillReference]:
        for used in user.settings.uses:
            is_ours = key_of_reference(user.namespace, used) == key
            if is_ours and not in_range(new.contract.version, used.versions):
                yield used

    return sorted(
        {
            f"{node.key.name} needs {used}"
            for node in dependants
            if not node.latest or any(refusing(node.latest))
            for user in node.serving
            for used in refusing(user)
            if in_range(old.contract.version, used.versions)
        }
    )
