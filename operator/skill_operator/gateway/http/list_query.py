"""Parses the query string of `GET /v1/skills`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.catalog.functions import FORMATS
from skill_operator.catalog.search.ranking import DEFAULT_RESULTS, MAX_QUERY

MAX_RESULTS = 100


@dataclass(frozen=True)
class ListQuery:
    search: str
    limit: int
    format: str | None

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        search = query.get("q", "")
        limit = query.get("limit", str(DEFAULT_RESULTS))
        format = query.get("format")
        if len(search) > MAX_QUERY:
            raise _refusal("q", f"may have {MAX_QUERY} characters at most")
        if limit not in map(str, range(1, MAX_RESULTS + 1)):
            raise _refusal("limit", f"must be a whole number from 1 to {MAX_RESULTS}")
        if format is not None and format not in FORMATS:
            raise _refusal("format", f"must be one of: {', '.join(FORMATS)}")
        return cls(search.strip(), int(limit), format)


def _refusal(field: str, message: str) -> Failure:
    details = [{"field": field, "message": message, "problem": "invalid"}]
    return Failure(ErrorKind.INVALID_INPUT, f"{field}: {message}", details=details)
