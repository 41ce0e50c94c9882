"""Starts and stops runners as local processes, in the place of pods."""

import asyncio
import contextlib
import json
import logging
import math
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import skill_operator.runner
from skill_operator.api import defaults
from skill_operator.api.provenance import Provenance
from skill_operator.api.revision import Revision
from skill_operator.base.errors import Failure
from skill_operator.base.signing import hashed_token
from skill_operator.calls.runner_client import NotStarted, Runner, RunnerClient
from skill_operator.contract.definition import Definition
from skill_operator.local import esbuild
from skill_operator.local.mounts import Mounts
from skill_operator.local.packages import Installation
from skill_operator.local.runners.proxy import keep_proxy_running
from skill_operator.packages.programs import InstallFailed, failed_install
from skill_operator.policy.confinement import runner_config
from skill_operator.rollout.model import ObservedRevision
from skill_operator.rollout.packages import describe_packages
from skill_operator.rollout.state import Reason, because
from skill_operator.runner.network.rules import Rules
from skill_operator.runner.sandbox.support import has_notifications

log = logging.getLogger(__name__)

_MAX_RESTART_SECONDS = 30
_PROXY = "secrets/.proxy"
"""The proxy's folder lies in one that the runner hides from calls."""
_RUNNER_MAIN = Path(skill_operator.runner.__file__).with_name("__main__.py")


def local_revision(skill: str, name: str, definition: Definition) -> Revision:
    contract, settings, packages = definition.contract, definition.settings, definition.packages
    return Revision(
        defaults.NAMESPACE, skill, name, name, contract, settings, "", packages=packages
    )


class RunnerProcess:
    """Keeps one runner running, and starts it again if it dies."""

    def __init__(
        self,
        revision: Revision,
        bundle: bytes,
        runner_client: RunnerClient,
        mounts: Mounts,
        on_change: Callable[[], object],
    ) -> None:
        self._revision = revision
        self._bundle = bundle
        self._runner_client = runner_client
        self._on_change = on_change
        self._mounts = mounts
        self._process: asyncio.subprocess.Process | None = None
        self.runner: Runner | None = None
        """The runner while it is ready for calls, and otherwise None."""
        self.fault: Reason | None = None
        self.installation: Installation | None = None
        self.draining = False
        self.task = asyncio.create_task(self._keep_running())
        self.task.add_done_callback(lambda _: on_change())

    @property
    def missing_packages(self) -> list[str]:
        """The lines that a Skill's status would have on what is not installed."""
        revision, report = self._revision, None
        if self.installation:
            revision = replace(revision, lock=self.installation.lock)
            report = self.installation.report
        described = describe_packages(revision, report)
        return described.missing if described else []

    def drain(self) -> None:
        """Stops the runner once its calls have finished."""
        self.draining = True
        if self._process and self.runner:
            with contextlib.suppress(ProcessLookupError):
                self._process.terminate()
        else:
            self.task.cancel()

    async def _keep_running(self) -> None:
        with tempfile.TemporaryDirectory(prefix="skillctl-") as name:
            folder = Path(name)
            self._write_files(folder)
            pause = 0.1
            while True:
                try:
                    installed = await self._mounts.packages.install(self._revision)
                    self.installation = installed
                    packages = installed.folder if installed else None
                    last_line = await self._run_once(folder, packages)
                    fault = because("PodsFailing", f"The runner stopped: {last_line}")
                except InstallFailed as error:
                    fault = failed_install(self._revision, error)
                except OSError as error:
                    fault = because("PodsFailing", f"The runner cannot be started: {error}")
                self.runner = None
                if self.draining:
                    return
                self.fault = fault
                self._on_change()
                pause = min(2 * pause, _MAX_RESTART_SECONDS)
                await asyncio.sleep(pause)

    def _write_files(self, folder: Path) -> None:
        """Writes the files that a pod would get from its volumes."""
        for part in ("revision", "scratch", "secrets/env-file"):
            (folder / part).mkdir(parents=True)
        variables = self._mounts.variables_for(self._revision.settings.permissions)
        for name, value in variables.items():
            (folder / "secrets/env-file" / name).write_text(value)
        config = json.loads(runner_config(self._revision, sys.executable))
        config["secrets"] = {"env-file": {}} if variables else {}
        config["network"] |= self._mounts.learn
        (folder / "revision/runner.json").write_text(json.dumps(config))
        (folder / "revision/bundle.tar.gz").write_bytes(self._bundle)

    def _rules(self, folder: Path) -> Rules:
        rules = self._mounts.rules_for(self._revision)
        if (rules.any_host or self._revision.has_proxy) and has_notifications():
            return replace(rules, proxy=str(folder / _PROXY / "socket"))
        return rules

    def _command(self, folder: Path, packages: Path | None, rules: Rules) -> list[str]:
        command = [sys.executable, "-I", "-S", str(_RUNNER_MAIN), "--local", "--port=0"]
        command.append(
            f"--token-hash={hashed_token(self._runner_client.signing_key, self._revision.uid)}"
        )
        command += [f"--{part}={folder / part}" for part in ("revision", "scratch", "secrets")]
        if self._revision.settings.has_network or self._revision.settings.has_api or rules.any_host:
            command.append(f"--network={rules.to_json()}")
        if packages:
            command.append(f"--packages={packages}")
        if not log.isEnabledFor(logging.DEBUG):
            command.append("--mute=started")
        return command

    async def _run_once(self, folder: Path, packages: Path | None) -> str:
        """Runs the runner until it ends, and returns its signal or its last line of output."""
        rules = self._rules(folder)
        process = self._process = await asyncio.create_subprocess_exec(
            *self._command(folder, packages, rules),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=await esbuild.environment_for(self._revision),
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        last_line, stop, proxy = "", process.stdin.close, None
        if rules.proxy:
            proxy = asyncio.create_task(
                keep_proxy_running(folder / _PROXY, rules, self._mounts.variables)
            )
            proxy.add_done_callback(lambda _: stop())
        try:
            async for line in process.stdout:
                last_line = self._take_line(line)
                if not self.runner and line.startswith(b'{"event":"listening"'):
                    await self._await_ready(process, json.loads(line)["port"])
        finally:
            # The runner kills its calls and exits when its input ends, even if we are killed.
            stop()
            async for line in process.stdout:
                self._take_line(line)
            status = await process.wait()
            if proxy:
                proxy.cancel()
                await asyncio.wait([proxy])
        if proxy and not proxy.cancelled():
            return proxy.result()
        return f"it was killed by signal {-status}" if status < 0 else last_line

    def _take_line(self, line: bytes) -> str:
        text = line.decode(errors="replace").strip()
        if text.startswith('{"event":"connect"'):
            fields = json.loads(text)
            del fields["event"]
            self._mounts.on_connection(fields)
        elif text.startswith('{"event":"stderr"'):  # The skill's settings ask for it.
            log.info("%s: %s", self._revision.skill, text)
        else:
            log.debug("%s", text)
        return text

    async def _await_ready(self, process: asyncio.subprocess.Process, port: int) -> None:
        runner = Runner(str(process.pid), self._revision, f"127.0.0.1:{port}", ready=True)
        while process.returncode is None:
            with contextlib.suppress(NotStarted, Failure):
                await self._runner_client.check(runner)
                self.runner, self.fault = runner, None
                self._on_change()
                return
            await asyncio.sleep(0.01)


class Replicas:
    """Holds the runner processes of one revision, as a Deployment holds its pods."""

    def __init__(self, revision: Revision, start: Callable[[], RunnerProcess], digest: str) -> None:
        self.revision = revision
        self.digest = f"sha256:{digest}"
        self.provenance = Provenance(source="the served folder", policies=[])
        self._start = start
        self._installation: Installation | None = None
        self.created = time.time()
        self.processes: list[RunnerProcess] = []
        self.unfinished_runs = 0
        """How many runs are pinned to the revision."""
        self.started_runs = 0
        """How many of those have left the queue."""

    @property
    def needed_by_runs(self) -> int:
        """How many processes its runs need, even if no call is routed to the revision."""
        if not self.unfinished_runs or not self.revision.has_pods:
            return 0
        return max(1, math.ceil(self.started_runs / self.revision.settings.slots))

    @property
    def active(self) -> list[RunnerProcess]:
        return [process for process in self.processes if not process.draining]

    def runners(self) -> list[Runner]:
        return [replace(p.runner, ready=not p.draining) for p in self.processes if p.runner]

    def observe(self) -> ObservedRevision:
        """Drops the processes that have ended, and describes the rest for the rollout."""
        self.processes = [process for process in self.processes if not process.task.done()]
        for process in self.processes:
            self._installation = self._installation or process.installation
        installed = self._installation
        return ObservedRevision(
            replace(self.revision, lock=installed.lock) if installed else self.revision,
            replicas=len(self.active),
            ready=sum(runner.ready for runner in self.runners()),
            fault=next((process.fault for process in self.active if process.fault), None),
            has_runs=self.unfinished_runs > 0,
            install_report=installed.report if installed else None,
        )

    def scale(self, count: int) -> None:
        for process in self.active[count:]:
            process.drain()
        self.processes += [self._start() for _ in range(count - len(self.active))]
