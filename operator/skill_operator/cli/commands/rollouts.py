"""`skillctl promote`, `abort`, `rollback`, `retry` and `forget` change a skill's rollout."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import fail, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot
    from skill_operator.rollout.state import Command, State

Verb = Literal["promote", "abort", "rollback", "retry"]


def promote(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Make the running canary stable."""
    _send_command("promote", name, namespace, context, server, as_json)


def abort(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Stop the canary, until its content changes or you `retry`."""
    _send_command("abort", name, namespace, context, server, as_json)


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
    _send_command("rollback", name, namespace, context, server, as_json, to)


def retry(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Try again a revision that failed, was aborted or was rolled back."""
    _send_command("retry", name, namespace, context, server, as_json)


def forget(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Erase the revisions, holds and `disable` that a deleted skill has left behind."""
    from skill_operator.cli.clients.rollouts import with_rollout_client

    async def work(rollouts: "RolloutClient") -> None:
        await rollouts.forget(ObjectKey(rollouts.namespace, name))

    with_rollout_client(work, server=server, context=context, namespace=namespace)
    if as_json:
        say_json({"forgotten": name})
    else:
        say(f"{name} is forgotten. The next skill of that name starts with no history.")


def _send_command(
    verb: Verb,
    name: str,
    namespace: str | None,
    context: str | None,
    server: str | None,
    as_json: bool,
    to: str | None = None,
) -> None:
    """Sends the command, waits until it has taken effect, and prints the new traffic split."""
    import secrets

    from skill_operator.cli.clients.rollouts import with_rollout_client
    from skill_operator.cli.clients.waiting import wait_until_applied
    from skill_operator.rollout.state import Command

    async def work(rollouts: "RolloutClient") -> "SkillSnapshot":
        skill = await rollouts.skill(ObjectKey(rollouts.namespace, name))
        if to:
            revision = await _named_revision(rollouts, skill, to)
        else:
            revision = _default_revision(skill, verb)
        command = Command(id=secrets.token_hex(6), verb=verb, revision=revision)
        await rollouts.send(skill.key, command)
        return await wait_until_applied(rollouts, skill.key, partial(_took_effect, command))

    skill = with_rollout_client(work, server=server, context=context, namespace=namespace)
    traffic = skill.status.traffic
    if as_json:
        say_json({"traffic": [share.to_json() for share in traffic]})
    elif verb == "retry":
        say(f"{name}: trying the newest revision again")
    else:
        split = ", ".join(f"{share.revision} takes {share.percent:g}%" for share in traffic)
        say(f"{name}: {split}")


def _default_revision(skill: "SkillSnapshot", verb: Verb) -> str:
    """Returns the revision that a command is about when the user names none."""
    name = skill.key.name
    if verb == "retry":
        revision = skill.status.latest_revision
        problem = f"the source of {name} cannot be read; see `skillctl status {name}`"
    elif verb == "rollback":
        revision = _previous_stable(skill.state)
        problem = f"{name} has no earlier stable revision; try --to"
    else:
        revision = _canary(skill.state)
        problem = f"{name} has no running canary"
    if not revision:
        fail(problem)
    return revision


def _canary(state: "State") -> str | None:
    return state.canary.revision if state.canary else state.announced


def _previous_stable(state: "State") -> str | None:
    """Returns the stable revision while a canary runs, and otherwise the one before it."""
    canary = _canary(state)
    earlier = state.history if canary and canary not in state.holds else state.history[1:]
    return next((revision for revision in earlier if revision not in state.holds), None)


async def _named_revision(rollouts: "RolloutClient", skill: "SkillSnapshot", to: str) -> str:
    """Resolves --to, which names a revision or the version of one that has been stable."""
    versions = {kept.name: kept.version for kept in await rollouts.revisions(skill.key)}
    if to in versions:
        return to
    matches = [revision for revision in skill.state.history if versions.get(revision) == to]
    if len(matches) != 1:
        name = skill.key.name
        fail(f"{to} is not one revision of {name}; `skillctl history {name}` lists them")
    return matches[0]


def _took_effect(command: "Command", skill: "SkillSnapshot") -> bool:
    """Tells whether the command is done. It ends with an error if it was refused or has failed."""
    state = skill.state
    if not state.answer or state.answer.id != command.id:
        return False
    if state.answer.refusal:
        fail(state.answer.refusal)
    if command.verb != "rollback":
        return True
    if state.pinned == command.revision:  # The revision is still starting.
        return False
    if state.stable != command.revision:
        hold = state.holds.get(command.revision)
        cause = hold.message if hold else "it was overtaken"
        fail(f"{command.revision} did not come back: {cause}")
    return True
