"""Declares the options that several commands share, and reads the files that they name."""

import io
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.cli.output import USAGE_ERROR, fail, note

if TYPE_CHECKING:
    from skill_operator.loader.folder import SkillFolder
    from skill_operator.local.mounts import Mounts
    from skill_operator.local.values.files import ValuesFiles
    from skill_operator.runner.network import rules

SkillName = Annotated[str, typer.Argument(metavar="NAME", help="The skill.")]
Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", help="Default: that of the login or kube context."),
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context. It wins over a login.")]
OperatorNamespace = Annotated[
    str, typer.Option(envvar="SKILLCTL_OPERATOR_NAMESPACE", help="Where the chart is installed.")
]


def account_option(help: str) -> Any:
    return typer.Option(
        "--service-account",
        metavar="[NAMESPACE/]NAME",
        envvar="SKILLCTL_SERVICE_ACCOUNT",
        help=help,
    )


Account = Annotated[
    str | None,
    account_option(
        "Whom to call as. Default: the chart's skill-caller if you may, and else the namespace's."
    ),
]
Input = Annotated[
    str | None, typer.Option("--input", "-i", help="The input as JSON, @FILE, or - for stdin.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A")]
Server = Annotated[
    str | None,
    typer.Option(envvar="SKILLCTL_SERVER", help="Use `skillctl serve`, or a gateway, at this URL."),
]
Confirm = Annotated[bool, typer.Option("--confirm", help="For a skill that needs confirmation.")]
Workspace = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Run in this workspace, or in a `new` one, and save to it."),
]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "--file",
        metavar="[NAME=]PATH",
        help="First copy this file or folder to the workspace, by default a new one. Repeatable.",
    ),
]
Workdir = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="A folder to give skills, as their volume."),
]
EnvFile = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="NAME=value lines, in the place of Secrets."),
]
ConnectTo = Annotated[
    list[str] | None,
    typer.Option(
        metavar="HOST:PORT:ADDRESS:PORT",
        help="Send a skill's connections for that host elsewhere, as curl does. Repeatable.",
    ),
]
Models = Annotated[
    Path | None,
    typer.Option(
        exists=True, dir_okay=False, help="The models for skills, as in the chart's `models`."
    ),
]
Values = Annotated[
    list[Path] | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="Settings that win over the skills' files, as in a repository's values.yaml. "
        "Repeatable.",
    ),
]
Shell = Annotated[
    bool,
    typer.Option("--shell", help="Allow commands in the skills whose values say `shell: true`."),
]
Unconfined = Annotated[
    bool,
    typer.Option(
        "--unconfined",
        envvar="SKILLCTL_UNCONFINED",
        help="Run skills even if this machine has no sandbox for them.",
    ),
]


def read_input(option: str | None) -> dict[str, Any]:
    from skill_operator.contract import exact_json

    try:
        text: str | bytes = option or "{}"
        if option == "-":
            text = sys.stdin.buffer.read()
        elif option and option.startswith("@"):
            text = Path(option[1:]).read_bytes()
        value = exact_json.loads(text, unique_keys=True)
    except (OSError, ValueError) as error:
        fail(f"cannot read --input as JSON: {error}", USAGE_ERROR)
    if not isinstance(value, dict):
        fail("--input must be a JSON object", USAGE_ERROR)
    return value


def only_skill(path: Path) -> "SkillFolder":
    """Returns the one skill at a path, or ends the command."""
    from skill_operator.loader.folder import discover

    if not path.exists():
        fail(f"{path} does not exist", USAGE_ERROR)
    found = discover(path)
    if not found or (len(found) > 1 and found[0].path != path):
        fail(f"{path} holds {len(found)} skills; name the folder of one", USAGE_ERROR)
    return found[0]


def read_mounts(
    workdir: Path | None,
    env_file: Path | None,
    values: list[Path] | None = None,
    shell: bool = False,
    paths: Sequence[Path] = (),
    connect_to: list[str] | None = None,
    models: Path | None = None,
) -> "Mounts":
    """Reads the options for skills on this machine. Faulty values for `paths` end the command."""
    from skill_operator.contract.text import TextError
    from skill_operator.loader.folder import discover
    from skill_operator.local.models import LocalModels, read_models
    from skill_operator.local.mounts import Mounts

    skills = [skill for path in paths for skill in discover(path)]
    files = read_values(values, skills)
    if shell and skills and not any(files.overrides(each).settings.get("shell") for each in skills):
        note(
            "warning: --shell only allows commands, and no skill's values ask for them. Write "
            "`defaults: {shell: true}` in a file, and pass it with --values."
        )
    variables = _read_env_file(env_file)
    try:
        local_models = read_models(models, os.environ | variables) if models else LocalModels()
    except TextError as error:
        fail(f"cannot read {error}", USAGE_ERROR)
    # Only the gateway gets a model's key, whichever variables a skill is given.
    keys = {each.api_key_env for each in local_models.endpoints}
    return Mounts(
        workdir,
        {name: value for name, value in variables.items() if name not in keys},
        models=local_models,
        values=files,
        allow_shell=shell,
        env_file=env_file,
        connect_to=tuple(map(_read_connect_to, connect_to or ())),
    )


def _read_connect_to(text: str) -> "rules.ConnectTo":
    from skill_operator.runner.network import rules

    found = re.fullmatch(
        r"([-\w.]*):(\d{0,5}):(\[[\da-f:.]+\]|[-\w.]*):(\d{0,5})", text.lower(), re.A
    )
    if not found or max(int(found[2] or 0), int(found[4] or 0)) > 65535:
        form = "HOST:PORT:ADDRESS:PORT, such as api.example.org:443:127.0.0.1:8443"
        fail(f"--connect-to {text!r} must be {form}", USAGE_ERROR)
    host, port, to_host, to_port = found.groups()
    return rules.ConnectTo(host.rstrip("."), int(port or 0), to_host.strip("[]"), int(to_port or 0))


def read_values(values: list[Path] | None, skills: "Sequence[SkillFolder]") -> "ValuesFiles":
    """Reads the values for these skills. A fault that concerns them all ends the command."""
    from skill_operator.local.values.files import ValuesFiles

    files = ValuesFiles(values or ())
    for skill in skills:
        files.overrides(skill)
    for fault in files.faults:
        fail(f"{fault.at.file}:{fault.at.line}: {fault.message}", USAGE_ERROR)
    return files


def _read_env_file(env_file: Path | None) -> dict[str, str]:
    from dotenv.parser import parse_stream

    try:
        text = env_file.read_text("utf-8-sig") if env_file else ""
    except (OSError, UnicodeError) as error:
        fail(f"cannot read {env_file} as UTF-8 text: {type(error).__name__}", USAGE_ERROR)
    variables = {}
    for entry in parse_stream(io.StringIO(text)):
        if entry.key and entry.value is not None and entry.key.isidentifier():
            variables[entry.key] = entry.value
        elif entry.error or entry.key:
            # The parser counts the blank lines before an entry as a part of it.
            blank = entry.original.string.removesuffix(entry.original.string.lstrip())
            line = entry.original.line + blank.count("\n")
            fail(f"{env_file}:{line}: expected NAME=value", USAGE_ERROR)
    return variables
