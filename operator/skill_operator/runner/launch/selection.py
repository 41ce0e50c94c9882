"""Checks a typed skill's entrypoint, and chooses the launcher for all calls of its revision."""

from .. import inside
from ..errors import Problem
from . import interpreter
from .context import LaunchContext
from .fork.typed import ForkLauncher
from .launcher import Launcher
from .spawn import SpawnLauncher
from .worker import WorkerLauncher


def choose_launcher(context: LaunchContext, entrypoint: str) -> tuple[Launcher, list[Problem]]:
    """Returns a launcher that is ready for calls, and the problems found in the entrypoint."""
    if command := context.programs.image_command(entrypoint):
        return SpawnLauncher(context, command), []

    if (
        interpreter.choose(context.skill, entrypoint, context.environment.path)
        == interpreter.PYTHON
    ):
        file = str(context.skill / entrypoint)
        return _for_python(context, context.programs.python_for(entrypoint), file)
    return spawn_launcher(context, entrypoint)


def spawn_launcher(context: LaunchContext, name: str) -> tuple[Launcher, list[Problem]]:
    """Returns a launcher that starts one of the skill's files anew for each call."""
    file = str(context.skill / name)
    words = interpreter.choose(context.skill, name, context.environment.path)
    command = [*words, file]
    if words == interpreter.PYTHON:
        command = inside.command(context.programs.python_for(name), "entrypoint", file)
    with context.workspaces.fresh() as workspace:
        problem = context.check_syntax(context.skill, name, workspace)
    return SpawnLauncher(context, command), [problem] if problem else []


def _for_python(context: LaunchContext, python: str, file: str) -> tuple[Launcher, list[Problem]]:
    secrets = context.environment.secrets()
    if context.config.worker:
        worker = WorkerLauncher(context, inside.command(python, "worker", file))
        return worker, worker.start(secrets)

    spawn = SpawnLauncher(context, inside.command(python, "entrypoint", file))
    fork = ForkLauncher(context, python, file, fallback=spawn)
    problems = fork.start(secrets)
    if fork.is_safe and not (context.config.input_as_argument or context.config.flags):
        return fork, problems
    fork.stop()
    return spawn, problems
