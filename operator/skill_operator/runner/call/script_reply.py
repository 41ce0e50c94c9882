"""Writes a script call's reply: its exit code, what it printed, and what became of its files."""

import binascii
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from .. import json_text
from ..errors import OUTPUT_LIMIT, too_large
from ..json_text import Text
from ..sandbox.workspace import TEMP, walk


def write(
    status: int,
    stdout: Text,
    stderr: Text,
    workspace: Path,
    sent: dict[str, bytes],
    warnings: list[str],
) -> Iterator[bytes]:
    """Yields a JSON object in pieces. A field that has nothing to report is left out."""
    changed, deleted = _changes(workspace, sent)
    yield b'{"exit_code":%d' % (status if status >= 0 else 128 - status)
    for key, printed in ((b"stdout", stdout), (b"stderr", stderr)):
        yield b',"%b":' % key
        yield from json_text.string(printed)
        if not json_text.is_utf8(printed):
            yield b',"%b_base64":' % key
            yield from _base64(printed)

    paths = _by_name(sorted(changed))
    yield b',"files":{'
    for count, name in enumerate(paths):
        yield (b",%b:" if count else b"%b:") % json_text.dumps(name)
        yield from _content(changed.pop(paths[name]))
    yield b"}"

    renamed = {
        name: binascii.b2a_base64(path, newline=False).decode()
        for name, path in paths.items()
        if name.encode() != path
    }
    notes = {b"deleted": deleted, b"names_base64": renamed, b"warnings": warnings}
    for key, note in notes.items():
        if note:
            yield b',"%b":%b' % (key, json_text.dumps(note))
    yield b"}"


def _changes(workspace: Path, sent: dict[str, bytes]) -> tuple[dict[bytes, bytes], list[str]]:
    """Returns the contents of new and changed files by path, and the sent files that are gone."""
    changed, missing, remaining = {}, dict(sent), OUTPUT_LIMIT
    for entry in walk(workspace, skip=workspace / TEMP):
        if not entry.is_file(follow_symlinks=False):
            continue
        path = Path(entry.path)
        name = path.relative_to(workspace).as_posix()
        before = missing.pop(name, None)
        if not os.access(path, os.R_OK):
            path.chmod(stat.S_IRUSR)
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            content = file.read(min(size, max(remaining, len(before or b""))) + 1)
        if content == before:
            continue
        remaining -= len(content) + len(name)
        if remaining < 0:
            raise too_large("files")
        changed[os.fsencode(name)] = content
    return changed, sorted(missing)


def _by_name(paths: list[bytes]) -> dict[str, bytes]:
    """Gives each path a name of its own. A byte that is not UTF-8 is spelled as in `\\xff`."""
    named = {path.decode(): path for path in paths if json_text.is_utf8(path)}
    for path in paths:
        name = path.decode(errors="backslashreplace")
        while named.setdefault(name, path) != path:
            name += "~"
    return named


def _content(content: bytes) -> Iterator[bytes]:
    if json_text.is_utf8(content):
        yield from json_text.string(content)
    else:
        yield b'{"base64":'
        yield from _base64(content)
        yield b"}"


def _base64(data: Text) -> Iterator[bytes]:
    yield b'"'
    for piece in json_text.pieces(data):
        yield binascii.b2a_base64(piece, newline=False)
    yield b'"'
