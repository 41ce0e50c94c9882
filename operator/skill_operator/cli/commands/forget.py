"""`skillctl forget`."""

from skill_operator.cli import options
from skill_operator.cli.output import say, say_json


def forget(
    name: options.SkillName,
    namespace: options.Namespace = None,
    context: options.Context = None,
    server: options.Server = None,
    as_json: options.Json = False,
) -> None:
    """Erase the revisions, holds and `disable` that a deleted skill has left behind."""
    from skill_operator.cli.clients.control import with_control

    with_control(
        lambda control: control.forget(name), server=server, context=context, namespace=namespace
    )
    if as_json:
        say_json({"forgotten": name})
    else:
        say(f"{name} is forgotten. The next skill of that name starts with no history.")
