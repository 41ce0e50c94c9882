"""Writes a script call's reply: its exit code, what it printed, and what became of its files."""

import binascii
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .. import json_text
from ..errors import OUTPUT_LIMIT, too_large
from ..json_text import Text
from ..sandbox.workspace import walk
from ..workspace.tree import Tree, loss_warning

LISTED_PATHS = 1000


class Outcome(NamedTuple):
    status: int  # negative for a signal
    crashed: bool
    stdout: Text
    stderr: Text
    warnings: list[str]


def with_changes(
    outcome: Outcome, changed: list[str], deleted: list[str], stdout_file: str | None = None
) -> Iterable[bytes]:
    """Writes the reply of a call in a workspace, which names files and holds none."""
    if max(len(changed), len(deleted)) > LISTED_PATHS:
        outcome.warnings.append(
            f"It changed {len(changed)} files and deleted {len(deleted)}. Only {LISTED_PATHS} "
            "of each are named here; list the workspace to see all."
        )
    listed = json_text.dumps(changed[:LISTED_PATHS]), json_text.dumps(deleted[:LISTED_PATHS])
    files = b',"files":{},"changed":%b,"deleted":%b' % listed
    notes = _notes({b"stdout_file": stdout_file, b"warnings": outcome.warnings})
    return chain(_printed(outcome), [files], notes)


def with_files(outcome: Outcome, workspace: Path, sent: dict[str, bytes]) -> Iterable[bytes]:
    """Writes a reply that holds the new and changed files."""
    return chain(_printed(outcome), _files(workspace, sent, outcome.warnings))


def _printed(outcome: Outcome) -> Iterator[bytes]:
    """Begins the JSON object. The gateway looks for `crashed` at exactly this place."""
    status = outcome.status
    yield b'{"exit_code":%d' % (status if status >= 0 else 128 - status)
    if outcome.crashed:
        yield b',"crashed":true'
    for key, printed in ((b"stdout", outcome.stdout), (b"stderr", outcome.stderr)):
        yield b',"%b":' % key
        yield from json_text.string(printed)
        if not json_text.is_utf8(printed):
            yield b',"%b_base64":' % key
            yield from _base64(printed)


def _files(workspace: Path, sent: dict[str, bytes], warnings: list[str]) -> Iterator[bytes]:
    files, folders, others = _contents(workspace)
    changed, deleted = _changes(workspace, files, sent)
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
    if others:
        warnings = [*warnings, loss_warning(others)]
    notes = {b"deleted": deleted, b"empty_folders": folders, b"names_base64": renamed}
    yield from _notes({**notes, b"warnings": warnings})


def _notes(notes: Mapping[bytes, object]) -> Iterator[bytes]:
    """Ends the JSON object. A field that has nothing to report is left out."""
    for key, note in notes.items():
        if note:
            yield b',"%b":%b' % (key, json_text.dumps(note))
    yield b"}"


def _contents(workspace: Path) -> tuple[list[str], list[str], list[str]]:
    """Returns the paths of the files, of the empty folders, and of what is neither."""
    files, folders, others = [], [], []
    for entry in walk(workspace):
        name = Path(entry.path).relative_to(workspace).as_posix()
        if entry.is_dir(follow_symlinks=False):
            folders.append(os.fsencode(name).decode(errors="backslashreplace"))
        elif entry.is_file(follow_symlinks=False) or Tree(workspace).resolve_link(name):
            files.append(name)
        else:
            others.append(name)
    if sum(map(len, folders)) > OUTPUT_LIMIT:
        raise too_large("files")
    return files, sorted(folders), others


def _changes(
    workspace: Path, files: list[str], sent: dict[str, bytes]
) -> tuple[dict[bytes, bytes], list[str]]:
    """Returns the contents of new and changed files by path, and the sent files that are gone."""
    changed, missing, remaining = {}, dict(sent), OUTPUT_LIMIT
    for name in files:
        path = workspace / name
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
