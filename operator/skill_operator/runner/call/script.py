"""Reads and checks a script call's request, and puts its files in the workspace."""

import binascii
import json
import re
from decimal import Decimal
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ..config import Config
from ..errors import CallError, CallErrorKind
from ..launch.spawn import ARGUMENT_LIMIT
from ..revision import PreparedRevision
from ..workspace.tree import Tree
from . import flags
from .command_line import words_in

COMMAND_LIMIT = 100 << 10
ARGUMENTS_LIMIT = 512 << 10
WARNING_LIMIT = 10
_ABSOLUTE = re.compile(r"/\w")
_FOR_TEMPORARY_FILES = "Write results in the current folder, and scratch files in $TMPDIR. "


class ScriptRequest(NamedTuple):
    script: str
    command: str | None  # for bash, in the place of a script
    args: list[str]
    stdin: bytes
    files: dict[str, bytes]


def parse(body: bytes, config: Config) -> ScriptRequest:
    try:
        fields = json.loads(body, parse_float=Decimal)
        script, args = fields.get("script"), fields.get("args") or []
        command = _command(fields) if config.shell else None
        if config.flags:
            script, args = config.entrypoint, flags.arguments(config.flags, fields)
        elif command is None and script not in config.scripts:
            raise ValueError(f"script must be one of {', '.join(config.scripts)}")
        if not isinstance(args, list) or any("\0" in argument for argument in args):
            raise ValueError("args must be a list of strings with no NUL character")
        sizes = [len(argument.encode()) for argument in args]
        total = sum(sizes) + 9 * len(args)  # each also takes a pointer and a NUL
        if max(sizes, default=0) > ARGUMENT_LIMIT or total > ARGUMENTS_LIMIT:
            raise ValueError("args are too long; send large text as stdin or in files")
        sent = fields.get("files") or {}
        files = {_path(name): _content(name, content) for name, content in sent.items()}
        if len(files) < len(sent):
            raise ValueError("files names one path twice")
        return ScriptRequest(script, command, args, (fields.get("stdin") or "").encode(), files)
    except UnicodeEncodeError:
        message = "Not a valid script call: a text holds half of a surrogate pair."
        raise CallError(
            CallErrorKind.INVALID_INPUT, f"{message} Send bytes in files, as base64."
        ) from None
    except ArithmeticError:
        raise CallError(
            CallErrorKind.INVALID_INPUT, "A number has too many digits to be a flag."
        ) from None
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise CallError(CallErrorKind.INVALID_INPUT, f"Not a valid script call: {error}.") from None


def _command(fields: dict[str, Any]) -> str | None:
    command: str | None = fields.get("command") or None
    if bool(command) == bool(fields.get("script")) or (command and fields.get("args")):
        raise ValueError("send either command, or script with its args")
    if command and ("\0" in command or len(command.encode()) > COMMAND_LIMIT):
        raise ValueError(
            f"command must have no NUL character, and at most {COMMAND_LIMIT >> 10} KiB; "
            "send long code in files"
        )
    return command


def _path(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts or b"\0" in name.encode():
        raise ValueError(f"the file {name!r} needs a relative path inside the workspace")
    if len(path.parts) > 64:
        raise ValueError(f"the file {name!r} is too deep")
    return str(path)


def _content(name: str, content: str | dict[str, str]) -> bytes:
    if isinstance(content, str):
        return content.encode()
    try:
        return binascii.a2b_base64("".join(content["base64"].split()), strict_mode=True)
    except ValueError:
        raise ValueError(f"the file {name!r} is not valid base64") from None


def write_files(workspace: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        try:
            with Tree(workspace).create(name) as file:
                file.write(content)
        except OSError as error:
            message = f"The file {name!r} cannot be written: {error.strerror}."
            raise CallError(CallErrorKind.INVALID_INPUT, message) from None


def path_warnings(
    revision: PreparedRevision, request: ScriptRequest, workspace: Path, in_folder: bool
) -> list[str]:
    """Warns of each argument that leads out of the sandbox, which a script may take for empty."""
    context = revision.context
    cwd = context.cwd(workspace, in_folder)
    values = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in request.args)
    paths = dict.fromkeys(value for value in values if value.startswith(("/", "..")))
    # A command may change its folder, and a lone slash in it is no path.
    paths |= dict.fromkeys(filter(_ABSOLUTE.match, words_in(request.command or "")))
    hidden = (path for path in paths if context.sandbox.hides(cwd / path, workspace))
    remedy = "lend its folder with --workdir" if revision.local else "put them on a volume"
    return [
        f"The path {path} is outside the sandbox, so the script could not read or write it. "
        + (_FOR_TEMPORARY_FILES if path.startswith("/tmp/") else "")
        + f"Send the files in `files`, or {remedy}."
        for path in islice(hidden, WARNING_LIMIT)
    ]
