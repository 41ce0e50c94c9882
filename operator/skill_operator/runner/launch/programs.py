"""Finds the programs that a revision runs, and the folders that those programs must read."""

import json
import re
import shlex
import shutil
from pathlib import Path

from .. import inside
from ..config import Config
from ..errors import Problem
from ..sandbox import grants
from . import interpreter
from .environment import Environment
from .interpreter import USE_AN_IMAGE
from .monitor import ProcessMonitor
from .process import spawn

CHECK_SECONDS = 30
_WHERE_IS_PYTHON = (
    "import json, sys; print(json.dumps([sys.executable, sys.base_prefix, sys.path]))"
)


class Programs:
    def __init__(self, config: Config, skill: Path, environment: Environment) -> None:
        self._config, self._skill, self._environment = config, skill, environment
        self._python: str | None = None

    def locate(self, packages: Path | None, local: bool) -> list[Path]:
        """Puts the revision's Python and packages on PATH. Returns the paths that calls need."""
        environment = self._environment
        readable = [Path(inside.__file__).parent, *self._find_python()]
        if packages:
            readable.append(packages)
            environment.prepend("PATH", packages / "bin")
        # On a user's computer, a skill's own PATH or arguments must not open a folder to it.
        path = environment.inherited["PATH"] if local else environment.path
        readable += grants.for_programs(path)
        entrypoint = self._config.entrypoint
        command = self.image_command(entrypoint) if entrypoint else None
        if command and local:
            readable.append(Path(command[0]))
        elif command:
            readable += [Path(word) for word in command if word.startswith("/")]
            readable.append(Path(command[0]).resolve().parent)
        return readable

    def missing_dependencies(self) -> list[Problem]:
        return [
            Problem(f"The dependency {program} is not installed. {USE_AN_IMAGE}")
            for program in self._config.programs
            if not _is_installed(program, self._environment.path)
        ]

    def python_for(self, name: str) -> str:
        """Returns the revision's Python, or raises a Problem for the file that needs it."""
        if not self._python:
            message = f"{self._config.python} is needed but not installed."
            raise Problem(f"{message} {USE_AN_IMAGE}", name)
        return self._python

    def interpreter_for(self, folder: Path, name: str) -> list[str]:
        """Returns the words that go before a file's name in the command that runs it."""
        words = interpreter.choose(folder, name, self._environment.path)
        if words == interpreter.PYTHON:
            return [self.python_for(name)]
        return words

    def script_command(self, name: str) -> list[str]:
        if command := self.image_command(name):
            return command
        return [*self.interpreter_for(self._skill, name), str(self._skill / name)]

    def image_command(self, entrypoint: str) -> list[str] | None:
        """Returns the command for a program of the image, or None for a file of the skill."""
        if not entrypoint.startswith("/") and (self._skill / entrypoint).is_file():
            return None
        name, *args = shlex.split(entrypoint)
        program = shutil.which(name, path=self._environment.path)
        if not program:
            raise Problem(f"The entrypoint {name} is not in the skill, nor a program of the image.")
        command = [program]
        for argument in args:
            file = self._skill / argument
            command.append(str(file) if file.is_file() else argument)
        return command

    def _find_python(self) -> list[Path]:
        """Finds the interpreter behind any shim, and returns the folders that it reads."""
        inherited = self._environment.inherited
        self._python = shutil.which(self._config.python, path=inherited["PATH"])
        if not self._python:
            return []
        found = Path(self._python)
        if {found.parent, found.resolve().parent} <= grants.SYSTEM_PROGRAMS:
            return []
        # This runs unconfined, so it gets nothing from the skill: no variable, path or folder.
        command = [self._python, "-I", "-c", _WHERE_IS_PYTHON]
        with spawn(command, inherited, Path("/"), None, self._skill) as process:
            monitor = ProcessMonitor(process, CHECK_SECONDS, 1 << 30)
            if monitor.wait_for_exit(b"") != 0:
                self._python = None
                return []
        executable, prefix, paths = json.loads(monitor.stdout.splitlines()[-1])
        self._python = executable
        folders = [*grants.for_installation(Path(prefix)), *Path(prefix).glob("lib/libpython*")]
        folders += [*map(Path, paths), *grants.for_programs(str(Path(executable).parent))]
        self._environment.prepend("PATH", Path(executable).parent)
        return folders


def _is_installed(program: str, path: str) -> bool:
    """Says whether this is a program on PATH, or an installed package of dpkg or apk."""
    if shutil.which(program, path=path):
        return True
    name = re.escape(program).encode()
    for database, entry in (
        (Path("/var/lib/dpkg/status"), rb"^Package: %b\n(?:.+\n)*?Status: .* installed$" % name),
        (Path("/lib/apk/db/installed"), rb"^P:%b$" % name),
    ):
        if database.exists() and re.search(entry, database.read_bytes(), re.MULTILINE):
            return True
    return False
