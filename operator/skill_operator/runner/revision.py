"""The revision as the runner holds it: unpacked, checked, and ready to start processes."""

import io
import json
import shlex
import shutil
import socket
import tarfile
import threading
from contextlib import suppress
from itertools import islice
from pathlib import Path

from . import inside
from .config import Config, RunnerShape
from .errors import CallError, Problem
from .launch import interpreter
from .launch.disk import DiskMonitor
from .launch.environment import Environment
from .launch.fork import WarmParent
from .launch.monitor import ProcessMonitor
from .launch.process import CallProcess, spawn
from .launch.worker import Worker
from .log import log
from .sandbox import grants, seccomp, support
from .sandbox.sandbox import Sandbox
from .sandbox.workspace import TEMP, Workspaces, remove

CHECK_SECONDS = 30
WARNING_LIMIT = 10
_WHERE_IS_PYTHON = (
    "import json, sys; print(json.dumps([sys.executable, sys.base_prefix, sys.path]))"
)


class PreparedRevision:
    def __init__(
        self,
        config: Config,
        source: Path,
        scratch: Path,
        secrets: Path | None,
        packages: Path | None,
        local: bool,
    ) -> None:
        self.config = config
        self.skill = scratch / "skill"
        self.workspaces = Workspaces(scratch / "work")
        self.environment = Environment(config, self.skill, secrets, packages, local)
        self.prepared = threading.Event()
        self.problems: list[Problem] = []
        self._packages, self._local = packages, local
        self._private = [path for path in (source, scratch, secrets) if path]
        self._disk = DiskMonitor(config.disk_bytes)
        self._unenforced: list[str] = []
        self._python: str | None = None
        self._command: list[str] = []
        self._warm: WarmParent | None = None
        self.worker: Worker | None = None

    def prepare(self, bundle: bytes) -> None:
        try:
            self._unpack(bundle)
            self._build_sandbox()
            self._check_programs()
            if self.config.shape == RunnerShape.TYPED:
                self._check_entrypoint(self.config.entrypoint or "")
        except Problem as problem:
            self.problems.append(problem)
        except Exception as error:  # whatever went wrong, no call may run, and status must say why
            self.problems.append(Problem(f"The runner could not prepare the skill: {error}"))
        log("checked", problems=len(self.problems))
        self.prepared.set()

    def report(self) -> dict[str, object]:
        self.prepared.wait()
        problems = [
            {"file": problem.file, "line": problem.line, "message": self._shown(problem.message)}
            for problem in self.problems
        ]
        return {"problems": problems, "unenforced": self._unenforced}

    def start_entrypoint(
        self, workspace: Path, secrets: dict[str, str], variables: dict[str, str]
    ) -> CallProcess:
        # The workspace itself is HOME and TMPDIR, and so it starts out empty.
        own = self.environment.own(workspace, variables)
        forked = self._warm and self._warm.fork(workspace, self._cwd(workspace), secrets, own)
        if forked:
            return self._disk.watch(forked, workspace)
        return self._spawn(self._command, workspace, secrets, own)

    def start_script(
        self,
        name: str,
        args: list[str],
        workspace: Path,
        secrets: dict[str, str],
        variables: dict[str, str],
        sent_files: bool = False,
    ) -> CallProcess:
        if not (command := self._image_program(name)):
            words = interpreter.choose(self.skill, name, self.environment.path)
            if words is interpreter.PYTHON:
                words = [self._need_python(name)]
            command = [*words, str(self.skill / name)]
        (workspace / TEMP).mkdir()
        own = self.environment.own(workspace / TEMP, variables)
        return self._spawn([*command, *args], workspace, secrets, own, sent_files=sent_files)

    def path_warnings(self, args: list[str], workspace: Path, sent_files: bool) -> list[str]:
        """Names the arguments that lead out of the sandbox, which a script may take for empty."""
        cwd = self._cwd(workspace, sent_files)
        words = (arg.partition("=")[2] if arg.startswith("-") else arg for arg in args)
        paths = dict.fromkeys(word for word in words if word.startswith(("/", "..")))
        hidden = (path for path in paths if self._sandbox.hides(cwd / path, workspace))
        remedy = "lend its folder with --workdir" if self._local else "put them on a volume"
        return [
            f"The path {path} is outside the sandbox, so the script could not read or write it. "
            f"Send the files in `files`, or {remedy}."
            for path in islice(hidden, WARNING_LIMIT)
        ]

    def check_syntax(self, folder: Path, name: str, workspace: Path) -> Problem | None:
        """Parses one file with the skill's own interpreter, and runs none of it."""
        words = interpreter.choose(folder, name, self.environment.path)
        if words is interpreter.PYTHON:
            words = [self._need_python(name)]
        if check := interpreter.syntax_check(words, folder / name):
            own = self.environment.own(workspace, {})
            with suppress(CallError), self._spawn(check, workspace, {}, own) as process:
                watch = ProcessMonitor(process, CHECK_SECONDS, self.config.memory_bytes)
                if watch.until_exit(b""):
                    return interpreter.syntax_problem(name, watch.stderr.decode(errors="replace"))
        return None

    def _spawn(
        self,
        command: list[str],
        workspace: Path,
        secrets: dict[str, str],
        own: dict[str, str],
        channel: socket.socket | None = None,
        sent_files: bool = False,
    ) -> CallProcess:
        environment = self.environment.whole(secrets, own)
        forks_calls = bool(channel) and not self.config.worker
        cwd = self._cwd(workspace, sent_files)
        process = spawn(command, environment, cwd, self._sandbox, workspace, channel, forks_calls)
        return process if forks_calls else self._disk.watch(process, workspace)

    def _cwd(self, workspace: Path, sent_files: bool = False) -> Path:
        """A call that sends files starts beside them, so that their names mean those files."""
        if sent_files or not self.config.workdir:
            return workspace
        return self.skill / self.config.workdir

    def _shown(self, text: str) -> str:
        return self.environment.masked(text).replace(f"{self.skill}/", "")

    def _unpack(self, packed: bytes) -> None:
        for folder in (self.skill, self.workspaces.root):
            remove(folder)  # the scratch folder survives a restart
            folder.mkdir(parents=True)
        with tarfile.open(fileobj=io.BytesIO(packed), mode="r:gz") as bundle:
            for member in bundle:
                file = (self.skill / member.name).resolve()
                if member.isdir():
                    continue
                if not member.isfile() or not file.is_relative_to(self.skill):
                    raise Problem("This is not a regular file inside the skill.", member.name)
                file.parent.mkdir(parents=True, exist_ok=True)
                with bundle.extractfile(member) as content, file.open("wb") as copy:  # type: ignore[union-attr]
                    shutil.copyfileobj(content, copy)
                file.chmod(0o755)  # scripts call one another, and a ConfigMap keeps no modes

    def _build_sandbox(self) -> None:
        if not self._local and not seccomp.available():
            raise Problem("This node has no seccomp, so the skill cannot be confined.")
        readable = [Path(inside.__file__).parent, *self._find_python()]
        if self._packages:
            readable.append(self._packages)
            self.environment.prepend("PATH", self._packages / "bin")
        # On a user's machine, a skill's own PATH or arguments must not open a folder to it.
        path = self.environment.inherited["PATH"] if self._local else self.environment.path
        readable += grants.for_programs(path)
        program = self.config.entrypoint and self._image_program(self.config.entrypoint)
        if program and self._local:
            readable.append(Path(program[0]))
        elif program:
            readable += [Path(word) for word in program if word.startswith("/")]
            readable.append(Path(program[0]).resolve().parent)
        self._sandbox = Sandbox(self.config, self.skill, readable, self._private, self._local)
        self._unenforced = support.unenforced()
        for name in grants.exposing_private(self.config.writable, self._private):
            message = f"The writable path {name} holds the runner's own files and all workspaces."
            if not self._local:
                raise Problem(message)
            self._unenforced.append(message)
        if self.config.workdir and not self._cwd(self.skill).is_dir():
            raise Problem(f"The workdir {self.config.workdir} is not a folder.")

    def _find_python(self) -> list[Path]:
        """Find the interpreter behind any shim, and return the folders that it reads."""
        self._python = shutil.which(self.config.python, path=self.environment.inherited["PATH"])
        if not self._python:
            return []
        folders = []
        found = Path(self._python)
        if not {found.parent, found.resolve().parent} <= grants.SYSTEM_PROGRAMS:
            # Unconfined, so it gets nothing from the skill: no variable, path or working folder.
            command = [self._python, "-I", "-c", _WHERE_IS_PYTHON]
            variables = self.environment.inherited
            with spawn(command, variables, Path("/"), None, self.skill) as process:
                watch = ProcessMonitor(process, CHECK_SECONDS, 1 << 30)
                if watch.until_exit(b""):
                    self._python = None
                    return []
            executable, prefix, paths = json.loads(watch.stdout.splitlines()[-1])
            self._python = executable
            folders = [*grants.for_installation(Path(prefix)), *Path(prefix).glob("lib/libpython*")]
            folders += [*map(Path, paths), *grants.for_programs(str(Path(executable).parent))]
            self.environment.prepend("PATH", Path(executable).parent)
        return folders

    def _need_python(self, name: str) -> str:
        if not self._python:
            message = f"{self.config.python} is needed but not installed."
            raise Problem(f"{message} {interpreter.USE_AN_IMAGE}", name)
        return self._python

    def _check_programs(self) -> None:
        for program in self.config.programs:
            if not interpreter.installed(program, self.environment.path):
                message = f"The dependency {program} is not installed. {interpreter.USE_AN_IMAGE}"
                self.problems.append(Problem(message))

    def _image_program(self, entrypoint: str) -> list[str] | None:
        if not entrypoint.startswith("/") and (self.skill / entrypoint).is_file():
            return None
        name, *args = shlex.split(entrypoint)
        if not (found := shutil.which(name, path=self.environment.path)):
            raise Problem(f"The entrypoint {name} is not in the skill, nor a program of the image.")
        return [found, *(str(self.skill / a) if (self.skill / a).is_file() else a for a in args)]

    def _check_entrypoint(self, name: str) -> None:
        if program := self._image_program(name):
            self._command = program
            return
        file = self.skill / name
        words = interpreter.choose(self.skill, name, self.environment.path)
        if words is interpreter.PYTHON:
            self._warm_up(self._need_python(name), file)
            return
        self._command = [*words, str(file)]
        with self.workspaces.fresh() as workspace:
            if problem := self.check_syntax(self.skill, name, workspace):
                raise problem

    def _warm_up(self, python: str, file: Path) -> None:
        def launch(workspace: Path, secrets: dict[str, str], channel: socket.socket) -> CallProcess:
            own = self.environment.own(workspace, {})
            command = inside.command(
                python, "worker" if self.config.worker else "parent", str(file)
            )
            return self._spawn(command, workspace, secrets, own, channel)

        if self.config.worker:
            limits = self.config.timeout_seconds, self.config.memory_bytes
            self.worker = Worker(launch, self.workspaces, *limits)
            self.problems += self.worker.start(self.environment.secrets())
            return
        self._command = inside.command(python, "entrypoint", str(file))
        self._warm = WarmParent(launch, self._sandbox, self.workspaces, self.config.memory_bytes)
        self.problems += self._warm.start(self.environment.secrets())
