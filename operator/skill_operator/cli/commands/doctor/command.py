"""`skillctl doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.api import defaults
from skill_operator.cli import options
from skill_operator.cli.output import FAILED, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.commands.doctor.cluster_checks import Finding
    from skill_operator.kube.client import KubeClient


def doctor(
    probe: Annotated[
        bool, typer.Option(help="Run one short-lived pod, to see what this cluster enforces.")
    ] = True,
    namespace: options.Namespace = None,
    context: options.Context = None,
    operator_namespace: options.OperatorNamespace = defaults.OPERATOR_NAMESPACE,
    as_json: options.Json = False,
) -> None:
    """Check the install, its versions, your rights and the sandbox. Exits 1 on an error."""
    from skill_operator.cli.clients.cluster import on_cluster
    from skill_operator.cli.commands.doctor.cluster_checks import ClusterChecks
    from skill_operator.cli.commands.doctor.install_checks import InstallChecks

    async def work(client: "KubeClient") -> list["Finding"]:
        findings = []
        cluster_checks = ClusterChecks(client, operator_namespace, namespace or client.namespace)
        install = InstallChecks(client, operator_namespace)
        for checks in (cluster_checks.findings(probe), install.findings()):
            async for found in checks:
                findings.append(found)
                if not as_json:
                    say(f"{found.verdict:8} {found.check}: {found.message}")
        return findings

    findings = on_cluster(context, work)
    if as_json:
        say_json([found._asdict() for found in findings])
    raise typer.Exit(FAILED if any(found.verdict == "error" for found in findings) else 0)
