"""The code that runs inside the sandbox, on the skill's own Python, which may be as old as 3.9.

It imports nothing from the rest of the runner, and little else: every fork carries it.
"""

from __future__ import annotations

import struct

NUMBER = struct.Struct("!i")  # a process id, an exit status or a length
UNCAUGHT = 199  # the exit status for an uncaught exception, as Python's own 1 means a skill's error
CALL_HEADERS = {
    "x-request-id": "SKILL_REQUEST_ID",
    "traceparent": "TRACEPARENT",
    "tracestate": "TRACESTATE",
}

# The skill's folder is off the path while this package loads, so that none of its files can stand
# in for a standard module.
_BOOTSTRAP = """\
import os, sys
path, skill = sys.path[1:], os.environ["SKILL_DIR"]
sys.path[:] = [folder for folder in path if folder != skill]
import importlib.machinery as machinery
package = sys.modules["_skill_runner"] = type(sys)("_skill_runner")
spec = machinery.PathFinder.find_spec("inside", [sys.argv[1]])
package.__path__, package.__file__ = spec.submodule_search_locations, spec.origin
exec(spec.loader.get_code("inside"), vars(package))
main = __import__("_skill_runner." + sys.argv[2], fromlist=["main"]).main
main(sys.argv[3], [os.path.dirname(sys.argv[3]), *path])
"""


def command(python: str, module: str, entrypoint: str) -> list[str]:
    """The command that calls `main` in a module of this package."""
    runner = __file__.rsplit("/", 2)[0]
    return [python, "-c", _BOOTSTRAP, runner, module, entrypoint]
