"""The options that several commands share."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from skill_operator.cli.output import MISUSED, fail

SkillName = Annotated[str, typer.Argument(metavar="NAME", help="The skill.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Default: that of the kube context.")
]
Context = Annotated[str | None, typer.Option(help="The kubeconfig context.")]
OperatorNamespace = Annotated[
    str, typer.Option(envvar="SKILLCTL_OPERATOR_NAMESPACE", help="Where the chart is installed.")
]
Account = Annotated[
    str | None,
    typer.Option(
        "--service-account",
        metavar="[NAMESPACE/]NAME",
        envvar="SKILLCTL_SERVICE_ACCOUNT",
        help="Whom to call as. Default: the chart's skill-caller, which may call every skill.",
    ),
]
Input = Annotated[
    str | None, typer.Option("--input", "-i", help="The input as JSON, @FILE, or - for stdin.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

OPERATOR_NAMESPACE = "skill-system"


def read_input(option: str | None) -> dict[str, Any]:
    try:
        text: str | bytes = option or "{}"
        if option == "-":
            text = sys.stdin.buffer.read()
        elif option and option.startswith("@"):
            text = Path(option[1:]).read_bytes()
        value = json.loads(text)
    except (OSError, ValueError) as error:
        fail(f"cannot read --input as JSON: {error}", MISUSED)
    return value if isinstance(value, dict) else fail("--input must be a JSON object", MISUSED)
