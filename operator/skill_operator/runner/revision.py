"""Prepares a revision for calls: unpacks it, builds its sandbox and chooses its launcher."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

from .bundle.archive import BundleError, extract, open_archive, open_artifact
from .config import Config, RunnerShape
from .errors import Problem
from .launch.context import LaunchContext
from .launch.disk import DiskMonitor
from .launch.environment import Environment
from .launch.fork.scripts import ScriptLauncher
from .launch.launcher import Launcher
from .launch.programs import Programs
from .launch.selection import choose_launcher, spawn_launcher
from .log import log
from .sandbox import grants, seccomp, support
from .sandbox.sandbox import Sandbox
from .sandbox.workspace import CallFolders, remove
from .workspace.cache import CheckoutCache

if TYPE_CHECKING:
    from .network.network import Network

_UNFILTERED = "The runner cannot limit where calls connect."
_IMAGE_CODE = ("/usr", "/opt", "/app")


class PreparedRevision:
    """Calls wait for `prepared`, and run only if there are no `problems`."""

    launcher: Launcher  # `prepare` sets it for a typed skill
    scripts: ScriptLauncher  # and this for any
    precheck: Launcher | None = None

    def __init__(
        self,
        config: Config,
        source: Path,
        scratch: Path,
        secrets: Path | None,
        packages: Path | None,
        local: bool,
        network: "Network | None",
    ) -> None:
        self.config, self.local, self.network = config, local, network
        self.skill = scratch / "skill"
        self.workspaces = CallFolders(scratch / "work")
        self.checkouts = CheckoutCache(self.workspaces, config.slots, config.disk_bytes)
        self.environment = Environment(config, self.skill, secrets, packages, local)
        self.prepared = threading.Event()
        self.problems: list[Problem] = []
        self.files: set[str] = set()  # the paths in the bundle
        self._packages = packages
        self._needed: list[Path] = []
        self._private = [path for path in (source, scratch, secrets) if path]
        self._unenforced: list[str] = []
        self._context: LaunchContext | None = None

    @property
    def context(self) -> LaunchContext:
        if not self._context:
            raise Problem("The runner has no sandbox for the skill.")
        return self._context

    def prepare(self, bundle: IO[bytes], *, from_registry: bool = False) -> None:
        try:
            self._reset_folders()
            self._unpack(bundle, from_registry)
            self._context = self._build_context()
            self.scripts = ScriptLauncher(self._context)
            self._unenforced = support.unenforced()
            if self.config.network and not self.network:
                self._unenforced.append(_UNFILTERED)
            self._check_folders()
            if self.config.shell and self._unenforced:
                gaps = " ".join(self._unenforced)
                raise Problem(f"`shell: true` needs the whole sandbox. {gaps}")
            self.problems += self.context.programs.missing_dependencies()
            if self.config.shape == RunnerShape.TYPED:
                self.launcher, problems = choose_launcher(
                    self.context, self.config.entrypoint or ""
                )
                self.problems += problems
            if self.config.precheck:
                self.precheck = self._prepare_precheck(self.config.precheck)
        except Problem as problem:
            self.problems.append(problem)
        except Exception as error:  # whatever went wrong, no call may run, and status must say why
            self.problems.append(Problem(f"The runner could not prepare the skill: {error}"))
        log("checked", problems=len(self.problems))
        self.prepared.set()

    def report(self) -> dict[str, object]:
        """Returns what preparing found, as the reply to `GET /check`."""
        self.prepared.wait()
        problems = [
            {"file": problem.file, "line": problem.line, "message": self.redact(problem.message)}
            for problem in self.problems
        ]
        return {"problems": problems, "unenforced": self._unenforced, "mocks": bool(self.network)}

    def redact(self, text: str) -> str:
        """Masks the values of Secrets, and makes paths relative to the skill's folder."""
        return self.environment.mask().text(text).replace(f"{self.skill}/", "")

    def is_installed(self, file: Path) -> bool:
        """Says whether a real path belongs to the image or to the packages, and so to no call."""

        def is_in(folders: Iterable[Path | str]) -> bool:
            return any(file.is_relative_to(Path(folder).resolve()) for folder in folders)

        shared = [*self._private, *map(Path, self.config.writable)]
        if self._packages and is_in([self._packages]):
            return True
        return is_in([*self._needed, *_IMAGE_CODE]) and not is_in(shared)

    def _reset_folders(self) -> None:
        for folder in (self.skill, self.workspaces.root):
            remove(folder)  # the scratch folder survives a restart
            folder.mkdir(parents=True)

    def _unpack(self, bundle: IO[bytes], from_registry: bool) -> None:
        try:
            with bundle:
                read = open_artifact if from_registry else open_archive
                members = read(bundle, scratch=self.skill.parent)
            extract(members, self.skill)
        except BundleError as error:
            raise Problem(str(error)) from None
        self.files = set(members)
        for path in members:
            (self.skill / path).chmod(0o755)  # scripts call one another, and modes are not kept

    def _build_context(self) -> LaunchContext:
        if not self.local and not seccomp.available():
            raise Problem("This node has no seccomp, so the skill cannot be confined.")
        programs = Programs(self.config, self.skill, self.environment)
        self._needed = programs.locate(self._packages, self.local)
        if self.network:
            certificates = self.environment.shims.with_name("certificates.pem")
            self.environment.add(self.network.variables(certificates, self.environment.inherited))
            self.environment.add(self.network.api_variables(self.environment.names()))
        disk = DiskMonitor(self.config.disk_bytes)
        return LaunchContext(
            self.config,
            self.skill,
            self.workspaces,
            self.environment,
            programs,
            self._sandbox(self.config),
            disk,
            self.network,
        )

    def _sandbox(self, config: Config) -> Sandbox:
        has_api = self.network is not None
        return Sandbox(config, self.skill, self._needed, self._private, self.local, has_api)

    def _prepare_precheck(self, name: str) -> Launcher:
        """Gives the pre-check a sandbox of its own, in which the volumes are read-only."""
        config = replace(self.config, write=False, delete=False)
        context = replace(self.context, config=config, sandbox=self._sandbox(config))
        launcher, problems = spawn_launcher(context, name)
        self.problems += problems
        return launcher

    def _check_folders(self) -> None:
        for name in grants.exposing_private(self.config.writable, self._private):
            message = f"The writable path {name} holds the runner's own files and all workspaces."
            if not self.local or (self.network and self.network.rules.credentials):
                raise Problem(message)
            self._unenforced.append(message)
        if self.config.workdir and not (self.skill / self.config.workdir).is_dir():
            raise Problem(f"The workdir {self.config.workdir} is not a folder.")
