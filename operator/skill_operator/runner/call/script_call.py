"""Runs a script, a command or an entrypoint with flags in its folder, and writes the reply."""

import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import RUN_OUTPUT_LIMIT, CallError, CallErrorKind, Problem
from ..inside import UNCAUGHT
from ..launch.launcher import Invocation
from ..launch.spawn import run_script
from ..revision import PreparedRevision
from . import failure, flags, script, script_reply
from .skill_files import SkillFiles, with_skill_folder
from .stored_workspace import StoredWorkspace

_BASE_DIR = re.compile(r"(?<!\$)\{baseDir\}")  # `${baseDir}` is a variable of the command's own


class ScriptCall:
    def __init__(
        self,
        revision: PreparedRevision,
        invocation: Invocation,
        body: bytes,
        failure_for: Callable[[int], CallError],
    ) -> None:
        self._revision, self._invocation, self._failure_for = revision, invocation, failure_for
        self._request = script.parse(body, revision.config)
        self._warnings: list[str] = []

    def run(self, folder: Path, stored: StoredWorkspace | None) -> Iterable[bytes]:
        """Returns the reply. With a workspace it lists the changed files, and else holds them."""
        invocation, config, sent = self._invocation, self._revision.config, self._request.files
        script.write_files(folder, sent)
        status = self._run_process(folder, has_files=bool(sent or (stored and stored.given)))
        if config.flags:
            self._raise_if_unanswered(status)
        self._mask_stderr()
        stderr = invocation.stderr.decode(errors="replace")
        if status and (advice := failure.advice(stderr, config)):
            self._warnings.append(advice)
        outcome = script_reply.Outcome(
            status,
            failure.crashed(status, stderr),
            invocation.stdout,
            invocation.stderr,
            self._warnings,
        )
        if not stored:
            return script_reply.with_files(outcome, folder, sent)
        if not stored.given and (reply := self._if_it_fits_a_run(outcome, folder)):
            return [reply]
        if status < 0:
            self._warnings.append("It was killed, so none of its changes were saved.")
            return script_reply.with_changes(outcome, [], [])
        saved = stored.save(folder)
        self._warnings += saved.warnings
        return script_reply.with_changes(outcome, saved.changed, saved.deleted)

    def _if_it_fits_a_run(self, outcome: script_reply.Outcome, folder: Path) -> bytes | None:
        try:
            reply = b"".join(script_reply.with_files(outcome, folder, self._request.files))
        except CallError:
            return None
        return reply if len(reply) <= RUN_OUTPUT_LIMIT else None

    def _run_process(self, folder: Path, has_files: bool) -> int:
        revision, request = self._revision, self._request
        context, in_folder = revision.context, has_files or request.command is not None
        with revision.workspaces.fresh() as spare:
            shown = SkillFiles(revision.skill, revision.config.scripts, folder, spare)
            if request.command is not None:
                words = [self._bash(), "-c", self._spelled_out(request.command), "bash"]
                shown.show_to_command(request.command)
            else:
                args = [with_skill_folder(argument, revision.skill) for argument in request.args]
                words = [*context.programs.script_command(request.script), *args]
                if context.cwd(folder, in_folder) == folder:
                    shown.show_arguments(args)
            status = run_script(context, self._invocation, words, request.stdin, folder, in_folder)
            shown.take_away()
        self._warnings += script.path_warnings(revision, request, folder, in_folder)
        self._warnings += [
            f"The skill's own {path} was used, not the workspace's. Give yours another name."
            for path in shown.hidden[: script.WARNING_LIMIT]
        ]
        return status

    def _bash(self) -> str:
        bash = shutil.which("bash", path=self._revision.environment.path)
        if not bash:
            raise Problem("Commands need bash, which the skill's image lacks.")
        return bash

    def _spelled_out(self, command: str) -> str:
        return _BASE_DIR.sub(lambda _: str(self._revision.skill), command)

    def _raise_if_unanswered(self, status: int) -> None:
        """Raises if argparse refused the flags, or the script crashed.

        Any other exit status is the script's answer, and goes into the reply.
        """
        stderr = self._invocation.stderr.decode(errors="replace")
        if status == 2 and (refusal := flags.refusal(self._revision.redact(stderr))):
            message = f"The script refused its arguments: {refusal}"
            raise CallError(CallErrorKind.INVALID_INPUT, message)
        if status == 1 and flags.has_traceback(stderr):
            raise self._failure_for(UNCAUGHT)

    def _mask_stderr(self) -> None:
        """Masks a script's stderr, which its caller gets."""
        before = self._invocation.stderr
        if not before or not (mask := self._revision.environment.mask()):
            return
        text = mask.text(before.decode(errors="surrogateescape"))
        self._invocation.stderr = bytearray(text, errors="surrogateescape", encoding="utf-8")
        if self._invocation.stderr != before:
            self._warnings.append("The value of a Secret in stderr was replaced by ***.")
