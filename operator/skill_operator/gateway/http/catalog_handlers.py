"""Answers the HTTP requests that list, describe and read skills."""

from functools import partial

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.catalog import descriptions, functions, trust
from skill_operator.catalog.catalog import Catalog
from skill_operator.catalog.pages import Page
from skill_operator.catalog.replies import SkillTrust
from skill_operator.catalog.search.prefixes import with_prefix_matches
from skill_operator.gateway.bodies import file_response
from skill_operator.gateway.http import openapi
from skill_operator.gateway.http.list_query import ListQuery
from skill_operator.gateway.http.paging import PageQuery, json_list, link_to_next
from skill_operator.gateway.http.responses import json_response, model_response


class CatalogHandlers:
    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self._pipeline, self._catalog = pipeline, catalog

    async def list_skills(self, request: Request, call: Call) -> Response:
        query = ListQuery.parse(request.query_params)
        namespace = request.path_params.get("namespace")
        visible = await self._pipeline.visible(call, namespace, idle_too=query.all)
        wanted = partial(descriptions.can_be_run, call=call) if query.format else None
        if query.search:
            among = list(filter(wanted, visible))
            described = [route for route in among if route.targets] if query.all else among
            found = await self._catalog.find(query.search, described, query.limit)
            if query.prefix:
                found = with_prefix_matches(query.search, found, among, query.limit)
            page = Page(found, None)
        else:
            page = query.page.of(visible, wanted)
        name_for = self._pipeline.routes.name_for

        def describe(route: Route) -> bytes:
            if query.all:
                return to_json(descriptions.standing(name_for(route.key, namespace), route))
            revision = descriptions.described_revision(route, call)
            if query.format:
                return to_json(functions.FORMATS[query.format](name_for(route.key), revision))
            return to_json(descriptions.summary(name_for(route.key, namespace), route, revision))

        field = "tools" if query.format else "skills"
        body = await json_list(call, page, field, map(describe, page.routes))
        return json_response(body, headers=link_to_next(request, page))

    async def openapi(self, request: Request, call: Call) -> Response:
        query, name_for = PageQuery.parse(request.query_params), self._pipeline.routes.name_for
        visible = await self._pipeline.visible(call)
        page = query.of(visible, partial(descriptions.can_be_run, call=call))
        skills = (
            (name_for(route.key), descriptions.described_revision(route, call))
            for route in page.routes
        )
        body = await openapi.document(call, skills)
        return json_response(body, headers=link_to_next(request, page))

    async def describe(self, request: Request, call: Call, route: Route) -> Response:
        return model_response(
            await descriptions.details(
                self._catalog.bundles, call, route, request.path_params["name"]
            )
        )

    async def health(self, _: Request, call: Call, route: Route) -> Response:
        health = descriptions.health(route)
        return model_response(health, 200 if health.serving else 503)

    async def revisions(self, _: Request, call: Call, route: Route) -> Response:
        return model_response(descriptions.revisions(route))

    async def trust(self, _: Request, call: Call, route: Route) -> Response:
        route.check_serves()
        is_spread = any(
            node.key.namespace != route.key.namespace
            for revision in route.node.serving
            for node in route.graph.reached(revision)
        )
        visible = await self._pipeline.visible(call, idle_too=True) if is_spread else []
        revisions = trust.reached(route, {each.key for each in visible})
        origins = [
            trust.origin(revision, await self._catalog.read_provenance(revision))
            for revision in route.node.serving
        ]
        body = SkillTrust(
            reach=trust.reach(route, revisions, self._pipeline.routes.name_for),
            origins=origins,
            sandboxed=route.status.condition("Sandboxed") is None,
        )
        return model_response(body)

    async def file(self, request: Request, call: Call, route: Route) -> Response:
        content = await descriptions.read_file(
            self._catalog.bundles, call, route, request.path_params["path"]
        )
        # A browser must never run the file, so its real type is not given.
        return await file_response(content, "application/octet-stream")
