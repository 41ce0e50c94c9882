"""Answers the HTTP requests that make, show and delete a workspace, and that move its files."""

import base64
import json
import re
from datetime import UTC, datetime
from urllib.parse import quote, unquote_to_bytes

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.catalog.replies import WorkspaceDetails, WorkspaceFile
from skill_operator.gateway.bodies import MAX_BODY, ChunkedBody, read_chunks, read_json
from skill_operator.gateway.http.responses import error_response, model_response
from skill_operator.storage.manifest import StoredFile
from skill_operator.storage.objects import TRANSFER_BYTES
from skill_operator.storage.workspace import Workspace

_RANGE = re.compile(r"bytes=(?=-?\d)(\d{0,18})-(\d{0,18})")


class _AnyPath(PathConvertor):
    """Matches a path with line breaks too. Starlette's own would drop one at the end."""

    regex = "(?s:.*)"


register_url_convertor("any_path", _AnyPath())


class WorkspaceHandlers:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def create(self, request: Request, call: Call) -> Response:
        workspace = await self._pipeline.workspaces.create(call.caller.name)
        call.record.workspace = workspace.id
        location = {"Location": f"/v1/workspaces/{workspace.id}"}
        return model_response(_details(workspace), 201, location)

    async def show(self, request: Request, call: Call) -> Response:
        return model_response(_details(await self._open(request, call)))

    async def destroy(self, request: Request, call: Call) -> Response:
        await (await self._open(request, call)).destroy()
        return Response(status_code=204)

    async def put_file(self, request: Request, call: Call) -> Response:
        path, length = _path(request), request.headers.get("content-length")
        size = None if length is None else int(length)
        bit = request.query_params.get("executable")
        if bit not in (None, "true", "false"):
            message = "executable must be true or false"
            raise Failure(ErrorKind.INVALID_INPUT, message, hint="Nothing was saved.")
        executable = None if bit is None else bit == "true"
        workspace = await self._open(request, call, TRANSFER_BYTES if size is None else size)
        file = await workspace.write(path, read_chunks(request), size=size, executable=executable)
        return model_response(_listed(path, file))

    async def put_files(self, request: Request, call: Call) -> Response:
        workspace = await self._open(request, call, MAX_BODY)
        try:
            body = await read_json(request, call.memory.input)
        except Failure as failure:
            if failure.kind == ErrorKind.TOO_LARGE:
                failure.hint = "Send fewer files at once, and each large one with PUT."
            raise
        await workspace.write_all(*_contents(body))
        return Response(status_code=204)

    async def get_file(self, request: Request, call: Call) -> Response:
        path = _path(request)
        workspace = await self._open(request, call, TRANSFER_BYTES // 2)
        file = workspace.file(path)
        headers = {
            # A skill wrote the file, so a browser must never show it as a page of the gateway.
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(path.split('/')[-1])}",
            "ETag": f'"{file.sha256}"',
            "Accept-Ranges": "bytes",
        }
        start, end, status = 0, file.size, 200
        asked = _RANGE.fullmatch(request.headers.get("range", ""))
        if asked and request.headers.get("if-range", headers["ETag"]) == headers["ETag"]:
            if asked[1]:
                first, after = int(asked[1]), min(int(asked[2] or end) + 1, end)
            else:
                first, after = max(end - int(asked[2]), 0), end
            if first >= end and (asked[1] or end):  # An empty file's last bytes are all of it.
                return _past_the_end(file)
            if first < after:
                start, end, status = first, after, 206
                headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
        chunks = workspace.read(file, start, start if request.method == "HEAD" else end)
        return await ChunkedBody.started(chunks, end - start, status, headers)

    async def get_contents(self, request: Request, call: Call) -> Response:
        workspace = await self._open(request, call, TRANSFER_BYTES // 2)
        hashes = json.loads(await read_json(request, call.memory.input))
        if not isinstance(hashes, list) or not all(isinstance(each, str) for each in hashes):
            message, hint = "the body must be a list of hashes", "Take them from the list of files."
            raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint)
        files = workspace.with_hashes(hashes)
        return await ChunkedBody.started(workspace.read_all(files), sum(f.size for f in files))

    async def delete_file(self, request: Request, call: Call) -> Response:
        await (await self._open(request, call)).delete(_path(request))
        return Response(status_code=204)

    async def _open(self, request: Request, call: Call, moving: int = 0) -> Workspace:
        return await self._pipeline.open_workspace(call, request.path_params["id"], moving)


def _path(request: Request) -> str:
    try:
        unquote_to_bytes(request.scope["raw_path"]).decode()
    except UnicodeDecodeError:
        message, hint = "the path is not UTF-8", "Percent-encode the name as UTF-8."
        raise Failure(ErrorKind.INVALID_INPUT, message, hint=hint) from None
    path: str = request.path_params["path"]
    return path


def _past_the_end(file: StoredFile) -> Response:
    message, hint = f"the file has only {file.size} bytes", "Ask for a range inside it."
    response = error_response(Failure(ErrorKind.INVALID_INPUT, message, hint=hint))
    response.status_code, response.headers["Content-Range"] = 416, f"bytes */{file.size}"
    return response


def _contents(body: bytes) -> tuple[dict[str, bytes], dict[str, bool], list[str]]:
    """Returns each file's bytes, the executable bit of those that state one, and the folders."""
    try:
        fields = json.loads(body)
        files, folders = fields["files"], fields.get("empty_folders", [])
        if not isinstance(folders, list) or not all(isinstance(each, str) for each in folders):
            message = "empty_folders must be a list of paths"
            raise Failure(ErrorKind.INVALID_INPUT, message, hint="Nothing was saved.")
        bits = {
            path: content["executable"]
            for path, content in files.items()
            if isinstance(content, dict) and "executable" in content
        }
        if not all(isinstance(bit, bool) for bit in bits.values()):
            message = "executable must be true or false"
            raise Failure(ErrorKind.INVALID_INPUT, message, hint="Nothing was saved.")
        contents = {
            path: content.encode()
            if isinstance(content, str)
            else base64.b64decode(content["base64"], validate=True)
            for path, content in files.items()
        }
    except (ValueError, TypeError, KeyError, AttributeError):
        message = 'the body must be {"files": {PATH: TEXT or {"base64": ...}}}'
        raise Failure(ErrorKind.INVALID_INPUT, message, hint="Nothing was saved.") from None
    return contents, bits, folders


def _listed(path: str, file: StoredFile) -> WorkspaceFile:
    return WorkspaceFile(path=path, size=file.size, sha256=file.sha256, executable=file.executable)


def _details(workspace: Workspace) -> WorkspaceDetails:
    return WorkspaceDetails(
        id=workspace.id,
        size=workspace.manifest.size,
        expires=datetime.fromtimestamp(int(workspace.manifest.expires), UTC),
        files=[_listed(path, file) for path, file in workspace.files.items()],
        empty_folders=workspace.empty_folders,
    )
