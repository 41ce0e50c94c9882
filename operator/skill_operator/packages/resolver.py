"""Resolves all that a revision needs into one lock, for the controller and for `serve`.

Only the requirements of the settings must resolve. Whatever else does not is left out, with the
reason, since such a skill served without it before.
"""

import hashlib
import json
import textwrap
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from skill_operator.api.lock import ARCHITECTURES, Layer, Lock, LockedPackage, npm_key
from skill_operator.api.revision import Revision
from skill_operator.packages.npm import Npm
from skill_operator.packages.programs import IndexUnreachable, InstallFailed, NoSolution
from skill_operator.packages.pypi import Solution, TargetPython, Uv

_MAX_CAUSE = 400
_NO_SOLUTION = "No solution found when resolving dependencies cause: "
_Result = TypeVar("_Result")


@dataclass
class _Resolved:
    """The packages for one environment, and why the others were left out."""

    packages: list[LockedPackage] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)


def inputs_hash(revision: Revision, environments: list[list[TargetPython]]) -> str:
    """Returns a value that is equal for two revisions if one's lock would do for the other."""
    packages = revision.packages
    wanted = revision.settings.dependencies.python, packages.python, revision.inferred, packages.npm
    return hashlib.sha256(json.dumps([wanted, environments]).encode()).hexdigest()[:16]


async def resolve(
    revision: Revision, environments: list[list[TargetPython]], uv: Uv, npm: Npm
) -> Lock:
    """Returns the revision's lock, or raises InstallFailed.

    `environments` has a row for each Python that the runners may have, and in it an entry for each
    architecture. One row must resolve, for its first architecture at least.
    """
    lock = await _lock_python(revision, environments, uv)
    ranges = {npm_key(name): (name, wanted) for name, wanted in revision.packages.npm.items()}
    failures = dict(lock.failures)
    npm_lock = await _most_of(
        list(ranges), lambda keys: npm.lock(dict(ranges[key] for key in keys)), failures
    )
    inputs = inputs_hash(revision, environments)
    return lock.model_copy(update={"npm": npm_lock, "failures": failures, "inputs": inputs})


async def _most_of(
    wanted: list[str],
    attempt: Callable[[list[str]], Awaitable[_Result]],
    failures: dict[str, str],
) -> _Result | None:
    """Resolves as many of `wanted` as go together, and adds the others to `failures`."""
    if len(wanted) > 1:
        try:
            return await attempt(wanted)
        except IndexUnreachable as error:
            failures |= dict.fromkeys(wanted, _cause(error))
            return None
        except InstallFailed:
            pass
    accepted: list[str] = []
    result = None
    for each in wanted:
        try:
            result = await attempt([*accepted, each])
            accepted.append(each)
        except InstallFailed as error:
            failures[each] = _cause(error)
    return result


def _cause(error: InstallFailed) -> str:
    """Returns the part of uv's or npm's message that fits a Skill's status."""
    text = str(error).removeprefix("error: ").removeprefix(_NO_SOLUTION)
    return textwrap.shorten(text.replace(" cause: ", ": "), _MAX_CAUSE, placeholder=" ...")


async def _lock_python(revision: Revision, rows: list[list[TargetPython]], uv: Uv) -> Lock:
    resolved: dict[TargetPython, _Resolved] = {}
    unfit: dict[str, NoSolution] = {}
    architecture = None
    for first, *others in rows:
        try:
            resolved[first] = await _resolve_layers(revision, first, uv, {})
        except NoSolution as error:
            unfit[first.python] = error
            continue
        # Pods on every architecture get the same versions.
        versions = {package.name: package for package in resolved[first].packages}
        for other in others:
            try:
                resolved[other] = await _resolve_layers(revision, other, uv, versions)
            except NoSolution:
                architecture = first.architecture
    if not resolved:
        raise next(iter(unfit.values()))
    firsts = [resolved[row[0]].failures for row in rows if row[0] in resolved]
    return Lock(
        packages=_merged(resolved),
        failures={key: why for key, why in firsts[0].items() if all(key in f for f in firsts)},
        unfit_pythons={python: _cause(error) for python, error in unfit.items()},
        architecture=architecture,
    )


async def _resolve_layers(
    revision: Revision, environment: TargetPython, uv: Uv, versions: Solution
) -> _Resolved:
    """Resolves the three layers, so that no package is in two and none changes a declared one."""
    failures: dict[str, str] = {}

    def adding_to(base: list[str], pins: Solution) -> Callable[[list[str]], Awaitable[Solution]]:
        return lambda more: uv.compile(environment, base + more, pins, optional=True)

    declared = revision.settings.dependencies.python
    compile_required = partial(uv.compile, environment, declared)
    required = await compile_required(versions)
    wanted = revision.packages.python
    project = await _most_of(wanted, adding_to(declared, versions), failures) or required
    if any(project.get(name) != package for name, package in required.items()):
        required = await compile_required(project)  # pyproject.toml has narrowed a range.
    declared = declared + [each for each in wanted if each not in failures]
    inferred = await _most_of(
        list(revision.inferred), adding_to(declared, versions | project), failures
    )
    layers: dict[Layer, Solution] = {
        "inferred": inferred or {},
        "project": project,
        "required": required,
    }
    packages = {
        name: package.model_copy(update={"layer": layer})
        for layer, solution in layers.items()
        for name, package in solution.items()
    }
    return _Resolved(list(packages.values()), failures)


def _merged(resolved: dict[TargetPython, _Resolved]) -> list[LockedPackage]:
    """Lists each version of a package once, with a marker for the environments that get it."""
    found: dict[tuple[str, str, Layer], dict[TargetPython, LockedPackage]] = {}
    for environment, each in resolved.items():
        for package in each.packages:
            key = package.name, package.version, package.layer
            found.setdefault(key, {})[environment] = package
    merged = []
    for (name, version, layer), users in sorted(found.items()):
        wheels = {wheel.url: wheel for package in users.values() for wheel in package.wheels}
        marker = None if len(users) == len(resolved) else " or ".join(map(_marker, users))
        merged.append(
            LockedPackage(
                name=name, version=version, layer=layer, marker=marker, wheels=[*wheels.values()]
            )
        )
    return merged


def _marker(environment: TargetPython) -> str:
    machine = ARCHITECTURES[environment.architecture]
    return f"(python_version == '{environment.python}' and platform_machine == '{machine}')"
