"""Revisions that need packages, and their locks."""

from dataclasses import replace

from skill_operator.contract.definition import Packages, UndeclaredImport
from skill_operator.packages.npm import Npm
from skill_operator.packages.pypi import TargetPython, Uv
from skill_operator.packages.resolver import resolve
from tests.harness import index, world

PODS = [[TargetPython("3.13", "amd64", (36,)), TargetPython("3.13", "arm64", (36,))]]


def needing(required=(), project=(), inferred=(), unknown=(), npm=None, **settings):
    """A revision with these needs. An inferred package has one module, of its own name."""
    imports = [
        UndeclaredImport(module=name, distribution=name, supplied=True, file="run.py", line=1)
        for name in inferred
    ]
    imports += [UndeclaredImport(module=name, file="run.py", line=2) for name in unknown]
    revision = world.revision("a", dependencies={"python": list(required)}, **settings)
    return replace(revision, packages=Packages(python=project, imports=imports, npm=npm or {}))


async def locked(revision, url, folder, environments=PODS):
    """The revision with the lock that the index at `url` gives."""
    variables = index.variables(url, folder)
    lock = await resolve(revision, environments, Uv(folder, variables), Npm(folder, variables))
    return replace(revision, lock=lock)
