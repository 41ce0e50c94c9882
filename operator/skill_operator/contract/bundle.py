"""Packs a skill's files into one archive, and unpacks them from it or from a ConfigMap's keys."""

import gzip
import io
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping

from skill_operator.contract import layout
from skill_operator.contract.definition import Files
from skill_operator.contract.diagnostics import quote
from skill_operator.contract.layout import BundleError
from skill_operator.contract.limits import MAX_FILES, MAX_UNPACKED

BUNDLE_KEY = "bundle.tar.gz"
MAX_PACKED = 950 * 1024
"""Bytes in an archive. A ConfigMap holds 1 MiB."""

_MAX_MEMBERS = 4 * MAX_FILES
_MAX_TAR = MAX_UNPACKED + 2048 * _MAX_MEMBERS
_MACOS_METADATA = re.compile(r"(^|/)(\._[^/]*$|\.DS_Store$|__MACOSX/)")


def pack(files: Files, limit: int | None = MAX_PACKED) -> bytes:
    """Returns the files as a tar.gz. The same files always give the same bytes."""
    layout.check(files)
    buffer = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=buffer, mode="wb", mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as archive,
    ):
        for path, data in sorted(files.items()):
            member = tarfile.TarInfo(path)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    if limit is not None and buffer.tell() > limit:
        sizes = sorted(((len(zlib.compress(d, 1)), p) for p, d in files.items()), reverse=True)
        largest = ", ".join(f"{path} ({size >> 10} KiB)" for size, path in sizes[:3])
        raise BundleError(
            f"The skill packs to {buffer.tell() >> 10} KiB, over the limit of {limit >> 10} KiB. "
            f"Its largest files, packed: {largest}. List them in .skillignore, or move them to "
            "an image or a volume."
        )
    return buffer.getvalue()


def unpack(data: bytes) -> Files:
    """Returns the files of a tar.gz. Raises BundleError."""
    files: dict[str, bytes] = {}
    try:
        for path, content in _members(data):
            _add(files, path, content)
    except BundleError:
        raise
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, RecursionError) as error:
        raise BundleError(
            f"The bundle is not a readable tar.gz ({error}). Make it with `tar czf`."
        ) from error
    layout.check(files)
    return _unwrapped(files)


def assemble(entries: Mapping[str, bytes], paths: Mapping[str, str]) -> Files:
    """Returns the files that a ConfigMap's keys stand for. `paths` places keys in subfolders."""
    if absent := sorted(paths.keys() - entries.keys()):
        raise BundleError(
            f"A path is given for the key {quote(absent[0])}, which the ConfigMap lacks. "
            "Add the key or remove its path."
        )
    files: dict[str, bytes] = {}
    for key, data in entries.items():
        if key == BUNDLE_KEY and key not in paths:
            held = unpack(data)
        else:
            held = {paths.get(key, key): data}
        for path, content in held.items():
            _add(files, path, content)
    layout.check(files)
    return files


def _add(files: dict[str, bytes], path: str, content: bytes) -> None:
    path = path.removeprefix("./")
    if path in files:
        raise BundleError(f"Two files have the path {quote(path)}. Remove or rename one.")
    files[path] = content


def _members(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Yields each file's path and content, and stops as soon as the archive passes a limit."""
    tar = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MAX_TAR + 1)
    if len(tar) > _MAX_TAR:
        layout.check_size(size=len(tar))
    size = 0
    with tarfile.open(fileobj=io.BytesIO(tar), mode="r:") as archive:
        # Following a link reads every header, so they are counted before any is followed.
        for count, _ in enumerate(archive):
            if count > _MAX_MEMBERS:
                layout.check_size(count=count)
        for member in archive:
            if member.isdir() or _MACOS_METADATA.search(member.name):
                continue
            try:
                stream = archive.extractfile(member)
            except (KeyError, RecursionError):
                stream = None
            if stream is None:
                raise BundleError(
                    f"{quote(member.name)} is neither a file nor a link to a file in the bundle. "
                    "Put the file itself there."
                )
            content = stream.read(MAX_UNPACKED + 1)
            size += len(content)
            layout.check_size(size=size)
            yield member.name, content


def _unwrapped(files: Files) -> Files:
    """Removes the one folder that `tar czf bundle.tar.gz my-skill` puts around a skill."""
    inner = {path.partition("/")[2]: data for path, data in files.items()}
    wrapped = len({path.partition("/")[0] for path in files}) == 1 and any(
        map(layout.may_describe, inner)
    )
    return inner if wrapped else files
