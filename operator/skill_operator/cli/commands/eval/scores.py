"""Judges what a model did with each request, and adds up its figures."""

import statistics
from dataclasses import dataclass
from itertools import pairwise

from skill_operator.cli.commands.eval.agent import SkillUse, Transcript
from skill_operator.cli.commands.eval.execution import AnsweredBy


@dataclass(frozen=True)
class EvalMiss:
    request: str
    reason: str
    needs: list[list[str]]
    found: list[str]
    calls: list[SkillUse]
    answer: str | None


@dataclass(frozen=True)
class ModelScore:
    """One model's figures. With --json, these fields are printed."""

    model: str
    to_serve: int
    right_skill: int
    completed: int
    corrections: int
    to_decline: int
    not_declined: int
    median_seconds: float
    total_seconds: float
    canned: list[str]
    """The skills that did not run, and whose valid calls counted as successes."""
    misses: list[EvalMiss]


def score(model: str, transcripts: list[Transcript]) -> ModelScore:
    to_serve = [each for each in transcripts if each.case.needs]
    to_decline = [each for each in transcripts if not each.case.needs]
    seconds = [each.seconds for each in transcripts]
    uses = [use for each in transcripts for use in each.uses]
    return ModelScore(
        model=model,
        to_serve=len(to_serve),
        right_skill=sum(not _wrong_choice(each) for each in to_serve),
        completed=sum(not _unfinished(each) for each in to_serve),
        corrections=sum(map(_corrections, transcripts)),
        to_decline=len(to_decline),
        not_declined=sum(bool(_fault(each)) for each in to_decline),
        median_seconds=round(statistics.median(seconds), 3),
        total_seconds=round(sum(seconds), 3),
        canned=sorted({use.skill for use in uses if use.answered_by == AnsweredBy.CANNED}),
        misses=[
            EvalMiss(it.case.request, reason, it.case.needs, it.found, it.uses, it.answer)
            for it in transcripts
            if (reason := _fault(it))
        ],
    )


def _fault(transcript: Transcript) -> str | None:
    if transcript.uses and not transcript.case.needs:
        return "it should have declined"
    return _wrong_choice(transcript) or _unfinished(transcript)


def _wrong_choice(transcript: Transcript) -> str | None:
    """A model may read any instructions on its way, but may call only the wanted skills."""
    case, uses = transcript.case, transcript.uses
    chosen = [use.skill for use in uses]
    if case.needs_met(transcript.found + chosen) < len(case.needs):
        return "search did not find a needed skill"
    called = {use.skill for use in uses if use.answered_by != AnsweredBy.INSTRUCTIONS}
    if not called.issubset(case.wanted):
        return "it called a wrong skill"
    return "it left out a needed skill" if case.needs_met(chosen) < len(case.needs) else None


def _unfinished(transcript: Transcript) -> str | None:
    succeeded = [use.skill for use in transcript.uses if not use.error]
    if transcript.case.needs_met(succeeded) < len(transcript.case.needs):
        return "no call of a needed skill succeeded"
    return "it ran out of turns" if transcript.answer is None else None


def _corrections(transcript: Transcript) -> int:
    """Counts the calls that came after a failed call of the same skill."""
    by_skill = sorted(transcript.uses, key=lambda use: use.skill)
    return sum(bool(one.error) and one.skill == then.skill for one, then in pairwise(by_skill))
