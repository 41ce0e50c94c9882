"""A folder that holds one workspace. It fetches what it lacks, and finds what a call changed."""

import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from ..errors import CallError, CallErrorKind
from .client import ContentNeeded, SyncClient, read_exactly
from .protocol import FOLDER_HASH, path_problem
from .tree import Tree, listed, loss_warning, mode_for, parents

_CHUNK = 1 << 18
_BLOCK = 4096
_Spare = Callable[[], AbstractContextManager[Path]]


class Entry(NamedTuple):
    sha256: str
    size: int
    executable: bool


_EMPTY_FOLDER = Entry(FOLDER_HASH, 0, False)


class Saved(NamedTuple):
    changed: list[str]
    deleted: list[str]
    warnings: list[str]


class Checkout:
    def __init__(self, workspace: str, folder: Path) -> None:
        self.workspace, self.tree = workspace, Tree(folder)
        self.entries: dict[str, Entry] = {}  # what the folder held when it was last compared
        self.reusable = False  # True while the folder holds exactly those entries
        self.disk_bytes = 0
        self._stamps: dict[str, tuple[int, int]] = {}
        self._saves: list[str] = []  # the saves that led to the entries, if they are known
        self._max_bytes = self._max_files = 0

    def fetch(self, client: SyncClient, disk_limit: int, spare: _Spare) -> None:
        """Makes the folder hold the workspace as it is now. `spare` lends an empty folder."""
        self.reusable = False
        for _ in range(5):
            try:
                client.retrying(lambda: self._fetch(client, disk_limit, spare))
            except CallError as error:
                if error.kind != CallErrorKind.CONFLICT:
                    raise
            else:
                self.outwait_the_clock()
                return
        raise CallError(CallErrorKind.STORAGE_FAILED, "the workspace changes too fast to be read")

    def save(
        self, client: SyncClient, ignored: Callable[[os.stat_result], bool] | None = None
    ) -> Saved:
        """Saves what differs from the last `fetch`, as one step, but for new `ignored` files.

        `ignored` is given while the call still runs. Its links are then left as they are.
        """
        warnings: list[str] = []
        found = self._scan(warnings, has_ended=not ignored)
        if ignored:
            found = {p: at for p, at in found.items() if p in self.entries or not ignored(at[1])}
        before, entries, stamps = self.entries, {}, {}
        for path, (place, file) in found.items():
            if path[-1] == "/":
                entries[path] = _EMPTY_FOLDER
            elif (stamp := _stamp(file)) == self._stamps.get(path) and path in before:
                entries[path], stamps[path] = before[path], stamp
            else:
                entries[path], stamps[path] = self._read(place, file)
        differing = [path for path, entry in entries.items() if before.get(path) != entry]
        changes = {
            path: (before[path].sha256 if path in before else None, entries.get(path))
            for path in sorted([*differing, *before.keys() - entries.keys()])
        }
        if changes:
            written = {entries[path]: found[path][0] for path in changes if path in entries}
            held = {entry.sha256 for entry in before.values()}
            try:
                self._send(
                    client, changes, {e: p for e, p in written.items() if e.sha256 not in held}
                )
            except ContentNeeded:
                self._send(client, changes, written)
            self.entries, self.disk_bytes = entries, _disk_bytes(entries)
        self._stamps = stamps  # only now, or the next save would miss what a failed one found
        # Of a link or a name that was not saved as it is, no trace may reach the next call.
        self.reusable = not warnings and all(
            path[-1] == "/" or file.st_nlink == 1 for path, (_, file) in found.items()
        )
        files = [path for path in changes if path[-1] != "/"]
        deleted = [path for path in files if path not in entries]
        return Saved([path for path in files if path in entries], deleted, warnings)

    def _fetch(self, client: SyncClient, disk_limit: int, spare: _Spare) -> None:
        with client.post("manifest", self._saves) as (reply, length):
            fields = json.loads(read_exactly(reply, length))
        self._max_bytes, self._max_files = fields["max_bytes"], fields["max_files"]
        if "entries" in fields:
            self._saves = []
            wanted = {path: Entry(*entry) for path, entry in fields.pop("entries").items()}
            if wanted != self.entries:
                with spare() as folder:
                    self._become(wanted, client, disk_limit, Tree(folder))
        self._saves = fields.get("saves", [])  # a gateway of an older release sends none

    def _become(
        self, wanted: dict[str, Entry], client: SyncClient, disk_limit: int, spare: Tree
    ) -> None:
        self.disk_bytes = _disk_bytes(wanted)
        if self.disk_bytes > disk_limit:
            sizes = f"{self.disk_bytes / (1 << 20):.0f} MiB", f"{disk_limit / (1 << 20):g} MiB"
            message = "it takes {}, and this skill's disk limit is {}".format(*sizes)
            hint = "Delete files from the workspace, or have the skill's disk limit raised."
            raise CallError(CallErrorKind.DISK_FULL, message, hint=hint)

        lacking = {path: entry for path, entry in wanted.items() if self.entries.get(path) != entry}
        set_aside = self._remove_all_but(wanted, {e.sha256 for e in lacking.values()}, spare)
        for path, entry in lacking.items():
            if entry.sha256 in set_aside:
                set_aside.remove(entry.sha256)
                spare.move(entry.sha256, self.tree, path)
                self.tree.set_mode(path, entry.executable)
                self._note(path, entry)
        held = {entry.sha256: path for path, entry in self.entries.items()}
        downloads = {
            e.sha256: path for path, e in lacking.items() if e.size and e.sha256 not in held
        }
        if downloads:
            with client.post("contents", list(downloads)) as (reply, _):
                for path in downloads.values():
                    self._download(reply, path, wanted[path])
        held |= downloads
        for path, entry in lacking.items():
            if path not in self.entries:
                self._make(path, entry, held[entry.sha256] if entry.size else None)

    def _remove_all_but(self, wanted: dict[str, Entry], needed: set[str], spare: Tree) -> set[str]:
        """Removes outdated files. Those with `needed` content move to `spare`, under their hash."""
        set_aside = set()
        for path, entry in list(self.entries.items()):
            if wanted.get(path) == entry:
                continue
            del self.entries[path]
            self._stamps.pop(path, None)
            if entry.size and entry.sha256 in needed:
                self.tree.move(path, spare, entry.sha256)
                set_aside.add(entry.sha256)
            elif path[-1] != "/":
                self.tree.unlink(path)
            for folder in parents(path):
                if f"{folder}/" in wanted or not self.tree.remove_if_empty(folder):
                    break
        return set_aside

    def _download(self, reply: BufferedReader, path: str, entry: Entry) -> None:
        digest = hashlib.sha256()
        # Until it is whole, the file is noted with no hash, so that another try removes it.
        self.entries[path] = Entry("", 0, False)
        with self.tree.create(path, entry.executable) as file:
            for start in range(0, entry.size, _CHUNK):
                chunk = read_exactly(reply, min(_CHUNK, entry.size - start))
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != entry.sha256:
            raise CallError(CallErrorKind.STORAGE_FAILED, f"the store has damaged {path!r}")
        self._note(path, entry)

    def _make(self, path: str, entry: Entry, same_content: str | None) -> None:
        if path[-1] == "/":
            self.tree.make_folder(path[:-1])
        else:
            with self.tree.create(path, entry.executable) as file:
                if same_content:
                    with self.tree.open(same_content) as source:
                        shutil.copyfileobj(source, file)
        self._note(path, entry)

    def _note(self, path: str, entry: Entry) -> None:
        self.entries[path] = entry
        if path[-1] != "/" and (file := self.tree.stat(path)):
            self._stamps[path] = _stamp(file)

    def outwait_the_clock(self) -> None:
        """Waits until a write would change a file's time, which the kernel advances in ticks."""
        newest = max(self._stamps.values(), default=(0, 0))[0]
        for _ in range(3000):
            self.tree.root.chmod(stat.S_IRWXU)
            if self.tree.root.stat().st_ctime_ns > newest:
                return
            time.sleep(0.001)
        self._stamps.clear()  # the clock was set back, so only hashes can tell

    def _scan(self, warnings: list[str], has_ended: bool) -> dict[str, tuple[str, os.stat_result]]:
        """Returns all that can be saved by its path in the workspace, with its path on disk."""
        found: dict[str, tuple[str, os.stat_result]] = {}
        size, skipped, renamed = 0, [], []
        most_files = max(self._max_files, len(self.entries))
        for place, file in self._files(has_ended):
            path = place
            if place not in self.entries:
                path = self._name_for(place)
                if problem := path_problem(path.removesuffix("/")):
                    raise _too_much(f"the path {path[:80]!r} {problem}", "Use shorter paths.")
                if path != place:
                    renamed.append(path)
            if path[-1] != "/" and not stat.S_ISREG(file.st_mode):
                skipped.append(path)
                continue
            found[path] = place, file
            size += file.st_size if path[-1] != "/" else 0
            if len(found) > most_files:
                raise _too_much(f"a workspace holds at most {self._max_files:,} files")
        if size > self._max_bytes and size > sum(entry.size for entry in self.entries.values()):
            raise _too_much(f"a workspace holds at most {self._max_bytes / (1 << 20):g} MiB")
        if skipped:
            warnings.append(loss_warning(skipped))
        if renamed:
            warnings.append(f"Names that are not UTF-8 were saved as: {listed(renamed)}.")
        return found

    def _files(self, resolve_links: bool) -> Iterator[tuple[str, os.stat_result]]:
        """Yields what the folder holds. Links come last, so that no listing meets a change."""
        links: list[tuple[str, os.stat_result]] = []
        for place, file in self.tree.scan():
            if resolve_links and stat.S_ISLNK(file.st_mode) and len(links) <= self._max_files:
                links.append((place, file))
            else:
                yield place, file
        for place, link in links:
            yield place, self.tree.resolve_link(place) or link

    def _name_for(self, place: str) -> str:
        """Spells the bytes of a name that are not UTF-8, as in `\\xff`."""
        path = os.fsencode(place).decode(errors="backslashreplace")
        while path != place and path[-1] != "/" and self.tree.stat(path):
            path += "~"
        return path

    def _read(self, place: str, file: os.stat_result) -> tuple[Entry, tuple[int, int]]:
        executable = bool(file.st_mode & stat.S_IXUSR)
        if stat.S_IMODE(file.st_mode) != mode_for(executable):
            self.tree.set_mode(place, executable)  # as another pod would get it
        with self.tree.open(place) as opened:
            stamp = _stamp(os.fstat(opened.fileno()))
            digest = hashlib.file_digest(opened, "sha256")
            return Entry(digest.hexdigest(), opened.tell(), executable), stamp

    def _send(self, client: SyncClient, changes: object, files: dict[Entry, str]) -> None:
        contents = {entry[:2]: place for entry, place in files.items() if entry.size}
        id = os.urandom(8).hex()
        head = {"id": id, "changes": changes, "contents": list(contents)}

        def chunks() -> Iterator[bytes]:
            for (_, size), place in contents.items():
                with self.tree.open(place) as file:
                    for start in range(0, size, _CHUNK):
                        wanted = min(_CHUNK, size - start)
                        yield file.read(wanted).ljust(wanted)  # the gateway checks the hash

        def send() -> None:
            with client.post("save", head, chunks(), sum(size for _, size in contents)):
                pass

        client.retrying(send)
        if self._saves:
            self._saves.append(id)


def _stamp(file: os.stat_result) -> tuple[int, int]:
    """Returns what changes with any write. A call can set a file's other times, but not this."""
    return file.st_ctime_ns, file.st_ino


def _disk_bytes(entries: dict[str, Entry]) -> int:
    folders = {
        folder for path in {p[: p.rfind("/") + 1] for p in entries} for folder in parents(path)
    }
    blocks = sum(-(-entry.size // _BLOCK) or 1 for entry in entries.values())
    return (blocks + len(folders)) * _BLOCK


def _too_much(message: str, hint: str | None = None) -> CallError:
    return CallError(CallErrorKind.WORKSPACE_FULL, message, hint=hint)
