"""`skillctl promote`, `abort`, `rollback`, `retry` and `forget`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skill_operator.cli import options
from skill_operator.cli.output import fail, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot

Verb = Literal["promote", "abort", "rollback", "retry"]


async def _target(
    control: "RolloutClient", view: "SkillSnapshot", verb: Verb, to: str | None
) -> str:
    state, name = view.state, view.key.name
    running = state.canary.revision if state.canary else state.announced
    if verb == "retry":
        newest = view.status.latest_revision
        return newest or fail(f"the source of {name} cannot be read; see `skillctl status {name}`")
    if verb != "rollback":
        return running or fail(f"{name} has no running canary")
    if not to:
        earlier = state.history if running and running not in state.holds else state.history[1:]
        usable = [revision for revision in earlier if revision not in state.holds]
        return usable[0] if usable else fail(f"{name} has no earlier stable revision; try --to")
    versions = {found["name"]: found["version"] for found in await control.revisions(view.key)}
    matches = [revision for revision in state.history if versions.get(revision) == to]
    if to not in versions and len(matches) != 1:
        fail(f"{to} is not one revision of {name}; `skillctl history {name}` lists them")
    return to if to in versions else matches[0]


async def _order(
    control: "RolloutClient", name: str, verb: Verb, to: str | None
) -> "SkillSnapshot":
    import secrets

    from skill_operator.cli.clients.waiting import wait_until_applied
    from skill_operator.rollout.model import Command

    [view] = await control.views(name)
    revision = await _target(control, view, verb, to)
    command = Command(id=secrets.token_hex(6), verb=verb, revision=revision)
    await control.send(view.key, command)

    def carried_out(view: "SkillSnapshot") -> bool:
        state = view.state
        if not (state.answer and state.answer.id == command.id):
            return False
        if state.answer.refusal:
            fail(state.answer.refusal)
        if verb == "rollback" and state.pinned == revision:
            return False
        if verb == "rollback" and state.stable != revision:
            why = state.holds.get(revision)
            fail(f"{revision} did not come back: {why.message if why else 'it was overtaken'}")
        return True

    return await wait_until_applied(control, view.key, carried_out)


def _run(
    verb: Verb,
    name: str,
    namespace: str | None,
    context: str | None,
    server: str | None,
    as_json: bool,
    to: str | None = None,
) -> None:
    from skill_operator.cli.clients.rollouts import with_rollout_client

    view = with_rollout_client(
        lambda control: _order(control, name, verb, to),
        server=server,
        context=context,
        namespace=namespace,
    )
    traffic = view.status.traffic
    if as_json:
        say_json({"traffic": [share.to_json() for share in traffic]})
        return
    split = ", ".join(f"{share.revision} takes {share.percent:g}%" for share in traffic)
    say(f"{name}: trying the newest revision again" if verb == "retry" else f"{name}: {split}")


def _command(verb: Verb, about: str) -> options.CommandFunction:
    def order(
        name: options.SkillName,
        namespace: options.Namespace = None,
        context: options.Context = None,
        server: options.Server = None,
        as_json: options.Json = False,
    ) -> None:
        _run(verb, name, namespace, context, server, as_json)

    order.__name__, order.__doc__ = verb, about
    return order


promote = _command("promote", "Make the running canary stable.")
abort = _command("abort", "Stop the canary, until its content changes or you `retry`.")
retry = _command("retry", "Try again a revision that failed, was aborted or was rolled back.")


def rollback(
    name: options.SkillName,
    to: Annotated[
        str | None, typer.Option(help="A revision or a version. Default: the stable one before.")
    ] = None,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Return to an earlier revision: its code, its contract and its permissions."""
    _run("rollback", name, namespace, context, server, as_json, to)


def forget(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Erase the revisions, holds and `disable` that a deleted skill has left behind."""
    from skill_operator.cli.clients.rollouts import with_rollout_client

    with_rollout_client(
        lambda control: control.forget(name), server=server, context=context, namespace=namespace
    )
    if as_json:
        say_json({"forgotten": name})
    else:
        say(f"{name} is forgotten. The next skill of that name starts with no history.")
