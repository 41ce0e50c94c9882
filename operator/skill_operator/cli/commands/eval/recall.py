"""Reports how often search alone puts the right skills first, and among the first five."""

from skill_operator.catalog.search.ranking import DEFAULT_RESULTS
from skill_operator.cli.commands.eval.cases import EvalCase, describe_needs
from skill_operator.cli.commands.eval.skills import SearchedSkills
from skill_operator.cli.output import USAGE_ERROR, fail, say, say_json


async def report_recall(cases: list[EvalCase], skills: SearchedSkills, as_json: bool) -> None:
    results = [(case, await skills.find(case.request)) for case in cases if case.needs]
    if not results:
        fail("only a model can decline a request, so pass --model", USAGE_ERROR)
    recall = {
        depth: sum(_is_hit(case, found, depth) for case, found in results) / len(results)
        for depth in (1, DEFAULT_RESULTS)
    }
    misses = [(case, found) for case, found in results if not _is_hit(case, found, DEFAULT_RESULTS)]
    counts = {"requests": len(results), "skills": len(skills.definitions)}
    if as_json:
        figures = {f"recall_at_{depth}": share for depth, share in recall.items()}
        listed = [{"request": c.request, "skills": c.wanted, "found": found} for c, found in misses]
        say_json({**counts, **figures, "misses": listed})
        return
    for case, found in misses:
        say(f"missed: {case.request}\n  wanted: {describe_needs(case.needs)}")
        say(f"  found:  {', '.join(found) or 'nothing'}")
    say(", ".join(f"{what}: {count}" for what, count in counts.items()))
    say(", ".join(f"recall at {depth}: {share:.2f}" for depth, share in recall.items()))


def _is_hit(case: EvalCase, found: list[str], depth: int) -> bool:
    """Says whether the first places hold as many of the needed skills as they can."""
    return case.needs_met(found[:depth]) >= min(depth, len(case.needs))
