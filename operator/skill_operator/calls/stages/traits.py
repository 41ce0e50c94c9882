"""Works out, once for each revision, what the stages ask about it on every call."""

from dataclasses import dataclass
from typing import Self

from skill_operator.api.revision import Revision

_WITH_JSON_PARSER = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")


@dataclass(frozen=True, slots=True)
class Traits:
    has_code: bool
    parses_its_input: bool
    """True if its input may be spelled in any way that JSON allows.

    A shell script cuts the text apart, and a command line has little room for it.
    """
    uses_others: bool
    needs_confirmation: bool
    """True if it needs one itself. It also needs one if a skill that it uses does."""
    has_stand_in: bool
    """True if a cache or a fallback may answer in its place."""
    is_workflow: bool
    is_always_a_run: bool
    has_api: bool
    longest_call: float

    @classmethod
    def of(cls, revision: Revision) -> Self:
        settings = revision.settings
        has_parser = (settings.entrypoint or "run.py").endswith(_WITH_JSON_PARSER)
        return cls(
            has_code=revision.has_code,
            parses_its_input=has_parser and settings.input == "stdin",
            uses_others=bool(settings.uses),
            needs_confirmation=settings.needs_confirmation,
            has_stand_in=bool(settings.cache or settings.fallback),
            is_workflow=bool(revision.contract.workflow),
            is_always_a_run=revision.is_always_a_run,
            has_api=settings.has_api,
            longest_call=revision.longest_call,
        )
