"""Warns of interpreters that the default runtime lacks, of shell commands, and of idle paths."""

import ast
import re
from pathlib import PurePosixPath

from skill_operator.contract.diagnostics import Place, Report, quote
from skill_operator.loader.dependencies.programs import Program
from skill_operator.loader.lint.programs import programs_of
from skill_operator.loader.load import Draft
from skill_operator.loader.settings.configuration import Configuration

_INTERPRETERS = {None, "python", "sh", "bash", "dash", "node", "tsx", "ts-node", "bun", "npx"}
_SHELL = re.compile(r"shell *= *True|os\.(?:system|popen)\(")


def check(draft: Draft, report: Report) -> None:
    settings = draft.configuration.settings
    default_runtime = settings is not None and not settings.image
    for program in programs_of(draft):
        _check_shell(program, report)
        if default_runtime and program.callable and program.interpreter not in _INTERPRETERS:
            message = f"The default runtime has no {quote(program.interpreter)}."
            report.warning(
                Place(program.path), "interpreter", f"{message} Set 'image' to one that has it."
            )
    _check_allowed_paths(draft.configuration, report)


def _check_allowed_paths(configuration: Configuration, report: Report) -> None:
    """Warns of an entry that shares no file with a volume, since it then allows nothing."""
    if not configuration.settings:
        return
    permissions = configuration.settings.permissions
    volumes = [PurePosixPath(volume.path) for volume in permissions.volumes]
    for index, path in enumerate(map(PurePosixPath, permissions.allowed_paths)):
        if not any(path.is_relative_to(each) or each.is_relative_to(path) for each in volumes):
            message = (
                f"{quote(path)} is outside every volume, so allowed_paths gives no access to it. "
                "For temporary files, use the folder that TMPDIR names. For others, add a volume."
            )
            at = configuration.place("permissions", "allowed_paths", index)
            report.warning(at, "allowed-path", message)


def _check_shell(program: Program, report: Report) -> None:
    if not _SHELL.search(program.text):
        return
    for node in ast.walk(program.tree):
        match node:
            case ast.keyword("shell", ast.Constant(True)):
                how = "shell=True"
            case ast.Attribute(ast.Name("os"), "system" | "popen"):
                how = f"os.{node.attr}"
            case _:
                continue
        message = f"With {how}, a caller's text can become a command. Give subprocess.run a list."
        report.warning(Place(program.path, node.lineno), "shell", message)
