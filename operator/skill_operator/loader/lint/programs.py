"""Chooses the programs of a skill that lint reads."""

from collections.abc import Iterator

from skill_operator.contract import layout
from skill_operator.contract.limits import MAX_DOCUMENT
from skill_operator.loader.dependencies.programs import Program
from skill_operator.loader.load import Draft


def programs_of(draft: Draft) -> Iterator[Program]:
    """Yields the entrypoint and the scripts, but for those that are too large to check."""
    started = {draft.entrypoint, *draft.contract.scripts}
    for path in sorted(draft.files.keys() & {*started, *layout.scripts(draft.files)}):
        if len(data := draft.files[path]) <= MAX_DOCUMENT:
            yield Program(path, data.decode(errors="replace"), path in started)
