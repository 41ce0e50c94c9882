"""Answers the HTTP requests that list, describe and read skills."""

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.catalog import descriptions, functions
from skill_operator.catalog.catalog import Catalog
from skill_operator.gateway.http import openapi
from skill_operator.gateway.http.list_query import ListQuery


class CatalogHandlers:
    def __init__(self, pipeline: Pipeline, catalog: Catalog) -> None:
        self._pipeline, self._catalog = pipeline, catalog

    async def list_skills(self, request: Request, call: Call) -> Response:
        asked = ListQuery.from_query(request.query_params)
        namespace = request.path_params.get("namespace")
        found = sorted(await self._pipeline.visible(call, namespace), key=lambda route: route.key)
        if asked.format:
            found = [route for route in found if descriptions.shown(route, call).runs]
        if asked.request:
            found = await self._catalog.search.find(asked.request, found, asked.limit)
        name_for = self._pipeline.routes.name_for
        shown = [(route, descriptions.shown(route, call)) for route in found]
        if asked.format:
            define = functions.FORMATS[asked.format]
            return JSONResponse({"tools": [define(name_for(r.key), each) for r, each in shown]})
        skills = [descriptions.summary(name_for(r.key, namespace), r, each) for r, each in shown]
        return JSONResponse({"skills": skills})

    async def openapi(self, _: Request, call: Call) -> Response:
        skills = {
            self._pipeline.routes.name_for(route.key): revision
            for route in sorted(await self._pipeline.visible(call), key=lambda route: route.key)
            if (revision := descriptions.shown(route, call)).runs
        }
        return JSONResponse(openapi.document(skills))

    async def describe(self, request: Request, call: Call) -> Response:
        return JSONResponse(
            await descriptions.details(self._catalog.bundles, call, request.path_params["name"])
        )

    async def health(self, _: Request, call: Call) -> Response:
        assert call.route
        health = descriptions.health(call.route)
        return JSONResponse(health, 200 if health["serving"] else 503)

    async def file(self, request: Request, call: Call) -> Response:
        content = await descriptions.read_file(
            self._catalog.bundles, call, request.path_params["path"]
        )
        # Never a type that a browser would run.
        return Response(content, media_type="application/octet-stream")
