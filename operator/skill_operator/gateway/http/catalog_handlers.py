"""Answers the HTTP requests that list, describe and read skills."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.catalog import descriptions, functions
from skill_operator.catalog.catalog import Catalog
from skill_operator.catalog.replies import SkillList, ToolList
from skill_operator.gateway.bodies import file_response
from skill_operator.gateway.http import openapi
from skill_operator.gateway.http.list_query import ListQuery
from skill_operator.gateway.http.responses import model_response


class CatalogHandlers:
    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self._pipeline, self._catalog = pipeline, catalog

    async def list_skills(self, request: Request, call: Call) -> Response:
        query = ListQuery.parse(request.query_params)
        namespace = request.path_params.get("namespace")
        routes = sorted(await self._pipeline.visible(call, namespace), key=lambda route: route.key)
        if query.format:
            routes = [
                route for route in routes if descriptions.described_revision(route, call).has_code
            ]
        if query.search:
            routes = await self._catalog.find(query.search, routes, query.limit)
        name_for = self._pipeline.routes.name_for
        shown = [(route, descriptions.described_revision(route, call)) for route in routes]
        if query.format:
            define = functions.FORMATS[query.format]
            tools = [define(name_for(route.key), revision) for route, revision in shown]
            return model_response(ToolList(tools=tools))
        skills = [
            descriptions.summary(name_for(route.key, namespace), route, revision)
            for route, revision in shown
        ]
        return model_response(SkillList(skills=skills))

    async def openapi(self, _: Request, call: Call) -> Response:
        skills = {
            self._pipeline.routes.name_for(route.key): revision
            for route in sorted(await self._pipeline.visible(call), key=lambda route: route.key)
            if (revision := descriptions.described_revision(route, call)).has_code
        }
        return JSONResponse(openapi.document(skills))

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

    async def file(self, request: Request, call: Call, route: Route) -> Response:
        content = await descriptions.read_file(
            self._catalog.bundles, call, route, request.path_params["path"]
        )
        # A browser must never run the file, so its real type is not given.
        return await file_response(content, "application/octet-stream")
