"""`skillctl call` and `skillctl token`."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import FAILED, MISUSED, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.kube.client import KubeClient


def call(
    name: options.SkillName,
    input: options.Input = None,
    confirm: options.Confirm = False,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Call a skill through the gateway, and print its output or its error."""
    from skill_operator.cli.clients.cluster import (
        TokenSource,
        gateway_session,
        on_cluster,
        skill_path,
    )
    from skill_operator.contract import exact_json

    try:
        body = exact_json.dumps(options.read_input(input))
    except ValueError as error:
        fail(f"--input is not strict JSON: {error}", MISUSED)

    async def work(client: "KubeClient") -> bool:
        tokens = TokenSource(client, operator_namespace, account, namespace)
        headers = {"Content-Type": "application/json", "X-Skill-Confirm": str(confirm)}
        async with (
            gateway_session(tokens) as gateway,
            gateway.post(skill_path(tokens, name), data=body, headers=headers) as response,
        ):
            say_json(exact_json.Text(await response.read()))
            if revision := response.headers.get("X-Skill-Revision"):
                note(f"{response.status} from {revision} ({response.headers['X-Skill-Track']})")
            return response.ok

    raise typer.Exit(0 if on_cluster(context, work) else FAILED)


def token(
    minutes: Annotated[int, typer.Option(min=10, help="How long it lasts.")] = 60,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Print a bearer token for the gateway."""
    from skill_operator.cli.clients.cluster import TokenSource, on_cluster

    def work(client: "KubeClient") -> Awaitable[str]:
        return TokenSource(client, operator_namespace, account, namespace, minutes * 60).get()

    say(on_cluster(context, work))
