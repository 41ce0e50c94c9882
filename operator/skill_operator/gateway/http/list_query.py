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

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        search = query.get("q", "")
        limit = count_in(query, "limit", DEFAULT_RESULTS, MAX_RESULTS)
        format = query.get("format")
        if len(search) > MAX_QUERY:
            raise invalid_parameter("q", f"may have {MAX_QUERY} characters at most")
        if format is not None and format not in FORMATS:
            raise invalid_parameter("format", f"must be one of: {', '.join(FORMATS)}")
        return cls(search.strip(), limit, format, PageQuery.parse(query))
