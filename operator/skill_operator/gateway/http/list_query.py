"""Parses the query string of `GET /v1/skills`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from skill_operator.catalog.functions import FORMATS
from skill_operator.catalog.search.ranking import DEFAULT_RESULTS, MAX_QUERY
from skill_operator.gateway.http.paging import PageQuery, count_in, invalid_parameter

MAX_RESULTS = 100


@dataclass(frozen=True)
class ListQuery:
    search: str
    limit: int
    format: str | None
    page: PageQuery
    all: bool
    """List also the skills that are broken, starting or disabled."""
    prefix: bool
    """The search also matches the beginnings of words."""

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        search = query.get("q", "")
        limit = count_in(query, "limit", DEFAULT_RESULTS, MAX_RESULTS)
        format = query.get("format")
        if len(search) > MAX_QUERY:
            raise invalid_parameter("q", f"may have {MAX_QUERY} characters at most")
        if format is not None and format not in FORMATS:
            raise invalid_parameter("format", f"must be one of: {', '.join(FORMATS)}")
        all, prefix = _switch_in(query, "all"), _switch_in(query, "prefix")
        if all and format:
            raise invalid_parameter("all", "cannot be used with format")
        return cls(search.strip(), limit, format, PageQuery.parse(query), all, prefix)


def _switch_in(query: Mapping[str, str], field: str) -> bool:
    if query.get(field) not in (None, "true", "false"):
        raise invalid_parameter(field, "must be true or false")
    return query.get(field) == "true"
