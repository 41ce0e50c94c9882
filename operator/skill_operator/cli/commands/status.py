"""`skillctl status` and `skillctl history`."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skill_operator.cli import options
from skill_operator.cli.output import say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot

_CLEAR = "\x1b[H\x1b[J"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _describe(view: "SkillSnapshot") -> str:
    status, analysis = view.status, view.status.analysis
    ready = status.condition("Ready")
    lines = [f"{view.key.name}: {f'{ready.reason}: {ready.message}' if ready else 'Pending'}"]
    serving = status.condition("Serving")
    if ready and serving and serving.status == "False" and serving.reason != ready.reason:
        lines.append(f"Not serving: {serving.reason}: {serving.message}")
    heads = ["TRACK", "REVISION", "VERSION", "KEYS"]
    rows = [heads + ["CALLS", "ERRORS", "P50", "P90"] * bool(analysis)]
    for share in status.traffic:
        rows.append([share.track, share.revision, share.version or "-", f"{share.percent:g}%"])
        if analysis:
            seen = analysis.canary if share.track == "canary" else analysis.stable
            rows[-1] += [
                str(seen.calls),
                f"{seen.failures / seen.calls:.1%}" if seen.calls else "-",
            ]
            rows[-1] += [f"{ms:g} ms" if ms else "-" for ms in (seen.p50_ms, seen.p90_ms)]
    lines += [_table(rows)] * bool(status.traffic)
    lines += (
        [f"Analysis: {analysis.verdict}: {analysis.message or 'no calls yet'}"] if analysis else []
    )
    return "\n".join(lines + [f"warning: {warning}" for warning in status.warnings])


def status(
    name: Annotated[str | None, typer.Argument(help="Default: every skill.")] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Show each change.")] = False,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Show what serves and why, and how a canary compares with stable."""
    import asyncio

    from skill_operator.cli.clients.rollouts import with_rollout_client

    async def work(control: "RolloutClient") -> None:
        shown = None
        while True:
            views = await control.views(name)
            if views != shown and as_json:
                say_json([{"name": view.key.name, **view.status.to_json()} for view in views])
            elif views != shown:
                sys.stdout.write(_CLEAR if watch and sys.stdout.isatty() else "")
                say(("\n\n".join(map(_describe, views)) or "There are no skills.") + "\n" * watch)
            if not watch:
                return
            shown = views
            await asyncio.sleep(0.5)

    with_rollout_client(work, server=server, context=context, namespace=namespace)


def _role(view: "SkillSnapshot", revision: str) -> str:
    for share in view.status.traffic:
        if share.revision == revision:
            return share.track
    if hold := view.state.holds.get(revision):
        return hold.reason
    return "once stable" if revision in view.state.history else "never stable"


def history(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """List a skill's kept revisions, newest first."""
    from skill_operator.cli.clients.rollouts import with_rollout_client

    async def work(control: "RolloutClient") -> list[dict[str, Any]]:
        [view] = await control.views(name)
        revisions = await control.revisions(view.key)
        return [found | {"state": _role(view, found["name"])} for found in revisions]

    revisions = with_rollout_client(work, server=server, context=context, namespace=namespace)
    rows = [[value or "-" for value in found.values()] for found in revisions]
    if as_json:
        say_json(revisions)
    else:
        say(_table([["REVISION", "VERSION", "CREATED", "STATE"], *rows]))
