"""What the runner and the gateway must agree on: a workspace's paths, and a few constants."""

import struct

LENGTH = struct.Struct("!I")  # precedes the JSON in each request
CONTENT_MISSING = 412  # the status of a save that left out content which is needed
FOLDER_HASH = "folder"  # stands in the place of a hash for an empty folder
PATH_BYTES = 512
_NAME_BYTES = 255
DEPTH = 64


def path_problem(path: str) -> str | None:
    """Says what is wrong with a path, in words that follow it. Returns None for a good one."""
    try:
        parts = path.encode().split(b"/")
    except UnicodeEncodeError:
        return "is not UTF-8"
    if "\0" in path or {b"", b".", b".."}.intersection(parts):
        return "must be relative, and have no empty part, '.', '..' or NUL"
    if len(path.encode()) > PATH_BYTES or max(map(len, parts)) > _NAME_BYTES:
        return f"is longer than {PATH_BYTES} bytes, or has a name of over {_NAME_BYTES}"
    if len(parts) > DEPTH:
        return f"is more than {DEPTH} levels deep"
    return None
