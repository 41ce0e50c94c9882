"""What a request for the catalog may ask in its query string."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.catalog.functions import FORMATS
from skill_operator.catalog.search.ranking import MAX_QUERY

MAX_RESULTS = 100


@dataclass(frozen=True)
class ListQuery:
    request: str
    limit: int
    format: str | None

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> Self:
        request, limit, format = query.get("q", ""), query.get("limit", "5"), query.get("format")
        if len(request) > MAX_QUERY:
            raise _refusal("q", f"may have {MAX_QUERY} characters at most")
        if limit not in map(str, range(1, MAX_RESULTS + 1)):
            raise _refusal("limit", f"must be a whole number from 1 to {MAX_RESULTS}")
        if format is not None and format not in FORMATS:
            raise _refusal("format", f"must be one of: {', '.join(FORMATS)}")
        return cls(request.strip(), int(limit), format)


def _refusal(field: str, message: str) -> Failure:
    details = [{"field": field, "message": message, "problem": "invalid"}]
    return Failure(ErrorKind.INVALID_INPUT, f"{field}: {message}", details=details)
