"""`skillctl disable` and `skillctl enable` switch skills off and on, without changing a spec."""

from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.base.object_key import ObjectKey
from skill_operator.cli import options
from skill_operator.cli.output import USAGE_ERROR, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient, SkillSnapshot

_Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")]
_Tag = Annotated[str | None, typer.Option(help="Every skill that has this tag.")]


def disable(
    skills: _Names = None,
    tag: _Tag = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Refuse all calls to skills at once. A GitOps sync does not undo this."""
    _set_disabled(
        skills or [], tag, namespace, all_namespaces, context, server, as_json, disabled=True
    )


def enable(
    skills: _Names = None,
    tag: _Tag = None,
    namespace: options.Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Undo `disable`."""
    _set_disabled(
        skills or [], tag, namespace, all_namespaces, context, server, as_json, disabled=False
    )


def _set_disabled(
    names: list[str],
    tag: str | None,
    namespace: str | None,
    all_namespaces: bool,
    context: str | None,
    server: str | None,
    as_json: bool,
    *,
    disabled: bool,
) -> None:
    import asyncio

    from skill_operator.cli.clients.rollouts import with_rollout_client
    from skill_operator.cli.clients.waiting import wait_until_applied

    if bool(names) == bool(tag) or (names and all_namespaces):
        fail("give either names, or --tag with or without --all-namespaces", USAGE_ERROR)

    async def work(rollouts: "RolloutClient") -> list[str]:
        chosen = await _choose(rollouts, names, tag)
        await asyncio.gather(
            *(rollouts.set_disabled(each.key, disabled=disabled) for each in chosen)
        )
        for skill in chosen:
            await wait_until_applied(
                rollouts, skill.key, lambda now: now.state.disabled == disabled
            )
            if not disabled and skill.status.live and not skill.status.live.enabled:
                note(f"warning: {skill.key.name} stays off, since its source says enabled: false")
        return ["/".join(skill.key) for skill in chosen]

    changed = with_rollout_client(
        work, server=server, context=context, namespace=namespace, all_namespaces=all_namespaces
    )
    if as_json:
        say_json(changed)
    else:
        outcome = "disabled" if disabled else "enabled"
        say("\n".join(f"{name} {outcome}" for name in changed))


async def _choose(
    rollouts: "RolloutClient", names: list[str], tag: str | None
) -> list["SkillSnapshot"]:
    """Reads the named skills, or else those that have the tag."""
    if names:
        return [await rollouts.skill(ObjectKey(rollouts.namespace, name)) for name in names]
    skills = await rollouts.skills()
    tagged = [skill for skill in skills if skill.status.live and tag in skill.status.live.tags]
    if not tagged:
        fail(f"no skill has the tag {tag}")
    return tagged
