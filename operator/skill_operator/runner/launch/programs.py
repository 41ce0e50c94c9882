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
from ..sandbox.workspace import remove
from . import interpreter, shims
from .environment import Environment
from .interpreter import USE_AN_IMAGE
from .monitor import ProcessMonitor
from .process import spawn

CHECK_SECONDS = 30
_WHERE_IS_PYTHON = """\
import json, sys
base = getattr(sys, "_base_executable", sys.executable)
print(json.dumps([sys.executable, base, "%d.%d" % sys.version_info[:2], sys.base_prefix, sys.path]))
"""
# An init container copies these programs, with the runner, into images that lack them.
_PORTABLE_PROGRAMS = Path(inside.__file__).parents[2] / "programs"


class Programs:
    def __init__(self, config: Config, skill: Path, environment: Environment) -> None:
        self._config, self._skill, self._environment = config, skill, environment
        self._python: str | None = None
        self._script_commands: dict[str, list[str]] = {}

    def locate(self, packages: Path | None, local: bool) -> list[Path]:
        """Puts the revision's Python, packages and shims on PATH. Returns what calls must read."""
        environment, tools = self._environment, self._environment.shims.parent
        remove(tools)  # the scratch folder survives a restart
        tools.mkdir()
        readable = [Path(inside.__file__).parent, tools, *self._find_python(tools, local)]
        if packages:
            readable.append(packages)
            self._add_packages(packages)
        if _PORTABLE_PROGRAMS.is_dir():
            environment.append("PATH", _PORTABLE_PROGRAMS)
        # On a user's computer, a skill's own PATH or arguments must not open a folder to it.
        path = environment.inherited["PATH"] if local else environment.path
        readable += grants.for_programs(path)
        entrypoint = self._config.entrypoint
        shims.write(
            environment.shims, environment.path, self._python, environment.shared["PYTHONPATH"]
        )
        environment.prepend("PATH", environment.shims)
        command = self.image_command(entrypoint) if entrypoint else None
        if command and Path(command[0]).parent == environment.shims:  # calls need the real one
            command[0] = shutil.which(Path(command[0]).name, path=environment.path) or command[0]
        if command and local:
            readable.append(Path(command[0]))
        elif command:
            readable += [Path(word) for word in command if word.startswith("/")]
            readable.append(Path(command[0]).resolve().parent)
        return readable

    def _add_packages(self, packages: Path) -> None:
        environment = self._environment
        environment.prepend("PATH", packages / "bin")
        if (inferred := packages / ".inferred").is_dir():
            environment.append("PYTHONPATH", inferred)
            environment.append("PATH", inferred / "bin")
        if (modules := packages / "node_modules").is_dir():
            # Node looks in each folder above a file, and this one is above the skill's folder and
            # the workspaces. It has no `.bin`, which `npm run` would put before the shims.
            linked = self._skill.with_name("node_modules")
            remove(linked)
            linked.mkdir()
            for package in modules.glob("[!.]*"):
                (linked / package.name).symlink_to(package)
            environment.prepend("NODE_PATH", modules)  # for code that runs in a `workdir`
            environment.prepend("PATH", modules / ".bin")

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
        if name not in self._script_commands:
            self._script_commands[name] = self.image_command(name) or [
                *self.interpreter_for(self._skill, name),
                str(self._skill / name),
            ]
        return self._script_commands[name].copy()

    def image_command(self, entrypoint: str) -> list[str] | None:
        """Returns the command for a program of the image, or None for a file of the skill."""
        if not entrypoint.startswith("/") and (self._skill / entrypoint).is_file():
            return None
        name, *args = shlex.split(entrypoint)
        program = shutil.which(name, path=self._environment.shared["PATH"])
        if not program:
            raise Problem(f"The entrypoint {name} is not in the skill, nor a program of the image.")
        command = [program]
        for argument in args:
            file = self._skill / argument
            command.append(str(file) if file.is_file() else argument)
        return command

    def _find_python(self, tools: Path, local: bool) -> list[Path]:
        """Finds the interpreter behind any shim, and returns the folders that it reads."""
        inherited = self._environment.inherited
        self._python = shutil.which(self._config.python, path=inherited["PATH"])
        if not self._python:
            return []
        found = Path(self._python)
        if not local and {found.parent, found.resolve().parent} <= grants.SYSTEM_PROGRAMS:
            return []
        # This runs unconfined, so it gets nothing from the skill: no variable, path or folder.
        command = [self._python, "-IS" if local else "-I", "-c", _WHERE_IS_PYTHON]
        with spawn(command, inherited, Path("/"), None, self._skill) as process:
            monitor = ProcessMonitor(process, CHECK_SECONDS, 1 << 30)
            if monitor.wait_for_exit(b"") != 0:
                self._python = None
                return []
        executable, base, version, prefix, paths = json.loads(monitor.stdout.splitlines()[-1])
        self._python = executable
        if local:  # A skill must not come to rely on packages that only this computer has.
            self._python, executable = _bare_python(tools / "python", Path(base), version), base
        folders = [*grants.for_installation(Path(prefix)), *Path(prefix).glob("lib/libpython*")]
        folders += [*map(Path, paths), *grants.for_programs(str(Path(executable).parent))]
        self._environment.prepend("PATH", Path(self._python).parent)
        return folders


def _bare_python(folder: Path, base: Path, version: str) -> str:
    """Makes a virtual environment with no packages, and returns its Python."""
    site_packages = folder / f"lib/python{version}/site-packages"
    site_packages.mkdir(parents=True)
    # As in an image, what a call with network installs under its HOME can be imported.
    user_site = f"os.path.expanduser('~/.local/lib/python{version}/site-packages')"
    add_user_site = f"import os, sys; sys.path += filter(os.path.isdir, [{user_site}])\n"
    (site_packages / "user-site.pth").write_text(add_user_site)
    settings = f"home = {base.parent}\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(settings)
    (folder / "bin").mkdir()
    for name in ("python", "python3", f"python{version}"):
        (folder / "bin" / name).symlink_to(base)
    return str(folder / "bin/python3")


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
