"""Runs a script, a command or an entrypoint with flags in its folder, and writes the reply."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from ..errors import RUN_OUTPUT_LIMIT, CallError, CallErrorKind, Problem
from ..inside import UNCAUGHT
from ..languages import BY_SUFFIX
from ..launch.launcher import Invocation
from ..revision import PreparedRevision
from ..workspace.protocol import path_problem
from . import command_line, crash, failure, flags, script, script_reply
from .skill_files import SkillFiles, with_skill_folder
from .spill import StdoutFile
from .stored_workspace import StoredWorkspace

_TAIL_LENGTH = 1500


class ScriptCall:
    def __init__(
        self,
        revision: PreparedRevision,
        invocation: Invocation,
        body: bytes,
        failure_for: Callable[[int], CallError],
    ) -> None:
        self._revision, self._invocation, self._failure_for = revision, invocation, failure_for
        self.request = script.parse(body, revision.config)
        self._warnings: list[str] = []
        self.crash: dict[str, object] = {}  # set if it answers, but has crashed

    def run(self, folder: Path, stored: StoredWorkspace | None, may_spill: bool) -> Iterable[bytes]:
        """Returns the reply. With a workspace it lists the changed files, and else holds them."""
        invocation, config, sent = self._invocation, self._revision.config, self.request.files
        script.write_files(folder, sent)
        in_workspace = bool(stored and stored.given)
        spilled = StdoutFile(folder)
        invocation.spill = spilled.write if may_spill and in_workspace else None
        try:
            with closing(spilled):
                status = self._run_process(folder, has_files=in_workspace or bool(sent))
                if spilled.name and status >= 0:
                    spilled.write(invocation.stdout)
        except CallError as error:
            raise self._explained(error, in_workspace) from None
        if config.flags:
            self._raise_if_unanswered(status)
        self._mask_stderr()
        stderr = invocation.stderr.decode(errors="replace")
        if status and (advice := failure.advice(stderr, config)):
            self._warnings.append(advice)
        if invocation.traffic:
            self._warnings += map(self._revision.redact, invocation.traffic.notes())
        if failure.crashed(status, stderr):
            self.crash = crash.ending(status) or {"exit_code": status}
            # A command is its caller's own text, and so is all that it prints.
            if status == 1 and self.request.command is None:
                self.crash = crash.exception(invocation.stderr, self._revision) | self.crash
        outcome = script_reply.Outcome(
            status,
            bool(self.crash),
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
        return script_reply.with_changes(outcome, saved.changed, saved.deleted, spilled.name)

    def _if_it_fits_a_run(self, outcome: script_reply.Outcome, folder: Path) -> bytes | None:
        try:
            reply = b"".join(script_reply.with_files(outcome, folder, self.request.files))
        except CallError:
            return None
        return reply if len(reply) <= RUN_OUTPUT_LIMIT else None

    def _run_process(self, folder: Path, has_files: bool) -> int:
        revision, request = self._revision, self.request
        context, in_folder = revision.context, has_files or request.command is not None
        shown, programs = SkillFiles(revision.skill, folder), []
        if request.command is not None:
            command = command_line.read(request.command, str(revision.skill), self._how_to_run)
            words = [self._bash(), "-c", command.text, "bash"]
            programs, plain = command.programs, command_line.plain_words(command.text)
            shown.show_to_command(command)
        else:
            args = [with_skill_folder(argument, revision.skill) for argument in request.args]
            words = plain = [*context.programs.script_command(request.script), *args]
            if context.cwd(folder, in_folder) == folder:
                shown.show_to_script(args)
        with self._invocation.while_running():
            status = revision.scripts.run(
                self._invocation, words, plain, request.stdin, folder, in_folder
            )
        self._warnings += [
            f"The skill has a folder {name} too, whose files lay beside yours during this call."
            for name in shown.take_away()
        ]
        self._warnings += [
            f"The skill's own {path} ran, not the workspace's. Give yours another name."
            for path in dict.fromkeys(programs)
            if os.path.lexists(folder / path)
        ]
        self._warnings += script.path_warnings(revision, request, folder, in_folder)
        return status

    def _how_to_run(self, path: str) -> list[str] | None:
        """Returns the command that runs a program of the skill, or None for any other word."""
        file = self._revision.skill / path
        is_code = path in self._revision.config.scripts or file.suffix in BY_SUFFIX
        if not is_code or path_problem(path) or not file.is_file():
            return None
        try:
            return self._revision.context.programs.script_command(path)
        except Problem:  # its interpreter is missing, which bash will say
            return [str(file)]

    def _bash(self) -> str:
        bash = shutil.which("bash", path=self._revision.environment.path)
        if not bash:
            raise Problem("Commands need bash, which the skill's image lacks.")
        return bash

    def _explained(self, error: CallError, in_workspace: bool) -> CallError:
        """Adds what a caller needs to go on after its script or command has passed a limit."""
        message, hint = error.message, error.hint
        if in_workspace:
            message += " None of its changes were saved."
        if error.kind == CallErrorKind.OUTPUT_TOO_LARGE and self.request.command:
            hint = "Send the output to a file in a workspace, as with `>out.txt`."
        elif error.kind != CallErrorKind.OUTPUT_TOO_LARGE:
            streams = {"stdout": self._invocation.stdout, "stderr": self._invocation.stderr}
            for name, printed in streams.items():
                text = self._revision.redact(printed.decode(errors="replace")).strip()
                if text:
                    message += f"\nIts {name} ends with:\n{text[-_TAIL_LENGTH:]}"
        return CallError(error.kind, message, hint=hint)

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
