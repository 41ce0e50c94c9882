"""The code that runs inside the sandbox, on the skill's own Python, which may be as old as 3.9.

It imports nothing from the rest of the runner, and little else: every fork carries it.
"""

from __future__ import annotations

import struct

NUMBER = struct.Struct("!i")  # a process id, an exit status or a length
UNCAUGHT = 199  # the exit status for an uncaught exception, as Python's own 1 means a skill's error
CRASH_START, CRASH_END = b"\0\2crash\0", b"\0\3crash\0"  # around its report on stderr
CALL_HEADERS = {
    "x-request-id": "SKILL_REQUEST_ID",
    "traceparent": "TRACEPARENT",
    "tracestate": "TRACESTATE",
}

# The skill's folder is off the path while this package loads, so that none of its files can stand
# in for a standard module.
_BOOTSTRAP = """\
import os, sys
path, skill = list(filter(None, sys.path)), os.environ["SKILL_DIR"]
sys.path[:] = [folder for folder in path if folder != skill]
for name, module in list(sys.modules.items()):  # a .pth file may have imported one already
    if name != "sitecustomize" and str(getattr(module, "__file__", "")).startswith(skill + "/"):
        del sys.modules[name]
if "linecache" in sys.modules:  # since Python 3.13, tracebacks would quote this text for any `exec`
    sys.modules.pop("linecache").clearcache()
started_with = set(sys.modules)
from importlib.machinery import SourceFileLoader
package = sys.modules["_skill_runner"] = type(sys)("_skill_runner")
package.__path__ = [os.path.dirname(sys.argv[1])]
exec(SourceFileLoader("inside", sys.argv[1]).get_code("inside"), vars(package))
main = __import__("_skill_runner." + sys.argv[2], fromlist=["main"]).main
for name in sys.modules.keys() - started_with:  # the skill imports for itself what it needs
    if not name.startswith("_skill_runner"):
        del sys.modules[name]
main(sys.argv[3], [os.path.dirname(sys.argv[3]), *path])
"""


def command(python: str, module: str, entrypoint: str) -> list[str]:
    """Returns the command that calls `main` in a module of this package."""
    return [python, "-c", _BOOTSTRAP, __file__, module, entrypoint]


def startup_report(
    problems: list[tuple[str, str, int | None]],
    difference: str | None,
    safe_imports: int | None = None,
) -> bytes:
    """Encodes what a warm parent or a worker tells the runner once its imports are loaded.

    It is JSON, since the runner must not unmarshal what a skill's imports could have forged.
    """
    from _json import encode_basestring_ascii as quoted

    listed = ",".join(
        f"[{quoted(why)},{quoted(file)},{line or 'null'}]" for why, file, line in problems
    )
    why = quoted(difference) if difference else "null"
    report = f"[[{listed}],{why},{'null' if safe_imports is None else safe_imports}]".encode()
    return NUMBER.pack(len(report)) + report
