"""`skillctl call` calls a skill on a cluster, and `skillctl token` lets other clients do so."""

from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import FAILED, USAGE_ERROR, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.gateway import CallResponse, GatewayClient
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
    from skill_operator.cli.clients.cluster import with_gateway_client
    from skill_operator.contract import exact_json

    try:
        body = exact_json.dumps(options.read_input(input))
    except ValueError as error:
        fail(f"--input is not strict JSON: {error}", USAGE_ERROR)

    async def work(gateway: "GatewayClient", namespace: str) -> "CallResponse":
        return await gateway.call(ObjectKey(namespace, name), body, confirmed=confirm)

    response = with_gateway_client(
        work,
        context=context,
        namespace=namespace,
        operator_namespace=operator_namespace,
        account=account,
    )
    say_json(exact_json.Text(response.body))
    if response.revision:
        note(f"{response.status} from {response.revision} ({response.track})")
    raise typer.Exit(0 if response.ok else FAILED)


def token(
    minutes: Annotated[int, typer.Option(min=10, help="How long it lasts.")] = 60,
    namespace: options.Namespace = None,
    account: options.Account = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
) -> None:
    """Print a bearer token for the gateway."""
    from skill_operator.cli.clients.cluster import caller_account, mint_token, with_kube_client

    async def work(client: "KubeClient") -> str:
        caller = caller_account(account, namespace or client.namespace, operator_namespace)
        return await mint_token(client, caller, minutes * 60)

    say(with_kube_client(work, context=context))
