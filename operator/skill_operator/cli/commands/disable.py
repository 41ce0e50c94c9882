"""`skillctl disable` and `skillctl enable`."""

from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.cli import options
from skill_operator.cli.output import MISUSED, fail, note, say, say_json

if TYPE_CHECKING:
    from skill_operator.cli.clients.rollouts import RolloutClient


def _command(verb: str, about: str) -> options.CommandFunction:
    def switch(
        skills: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...")] = None,
        tag: Annotated[str | None, typer.Option(help="Every skill that has this tag.")] = None,
        namespace: options.Namespace = None,
        everywhere: options.AllNamespaces = False,
        context: options.Context = None,
        server: options.Server = None,
        as_json: options.Json = False,
    ) -> None:
        import asyncio

        from skill_operator.cli.clients.rollouts import with_rollout_client
        from skill_operator.cli.clients.waiting import wait_until_applied

        if bool(skills) == bool(tag) or (skills and everywhere):
            fail("give either names, or --tag with or without --all-namespaces", MISUSED)

        async def work(control: "RolloutClient") -> list[str]:
            chosen = [view for name in skills or [] for view in await control.views(name)]
            if tag:
                views = await control.views()
                chosen = [v for v in views if v.status.live and tag in v.status.live.tags]
            disabled = verb == "disable"
            await asyncio.gather(*(control.switch(v.key, disabled=disabled) for v in chosen))
            for view in chosen:
                await wait_until_applied(
                    control, view.key, lambda now: now.state.disabled == disabled
                )
                if not disabled and view.status.live and not view.status.live.enabled:
                    note(
                        f"warning: {view.key.name} stays off, since its source says enabled: false"
                    )
            return ["/".join(view.key) for view in chosen]

        done = with_rollout_client(
            work, server=server, context=context, namespace=namespace, everywhere=everywhere
        ) or fail(f"no skill has the tag {tag}")
        say_json(done) if as_json else say("\n".join(f"{name} {verb}d" for name in done))

    switch.__name__, switch.__doc__ = verb, about
    return switch


disable = _command("disable", "Refuse all calls to skills at once. A GitOps sync leaves this be.")
enable = _command("enable", "Undo `disable`.")
