"""Runs a skill's tests as one call, to a copy of the skill whose script is `program.py`."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from skill_operator.base.errors import Failure
from skill_operator.contract import layout
from skill_operator.contract.definition import Definition, Shape
from skill_operator.contract.grants.permissions import Permissions
from skill_operator.contract.settings import Settings
from skill_operator.loader.dependencies import undeclared
from skill_operator.loader.dependencies.programs import open_programs
from skill_operator.loader.dependencies.requirements import package_name
from skill_operator.loader.formats.scripts import script_interface
from skill_operator.local.mounts import Mounts
from skill_operator.local.own_tests.selection import select_tests
from skill_operator.local.runners.standalone import start_standalone

_PROGRAM = "skillctl_tests.py"
_SECONDS = 600
_MEMORY = "2Gi"
_MAX_STDERR = 2000


@dataclass(frozen=True)
class FailedTest:
    file: str
    line: int
    name: str
    """Empty if the file failed as a whole."""
    message: str


@dataclass(frozen=True)
class SuiteResult:
    passed: int = 0
    skipped: int = 0
    failed: list[FailedTest] = field(default_factory=list)


async def run_own_tests(definition: Definition, mounts: Mounts) -> SuiteResult:
    selected = select_tests(definition.files)
    if not selected:
        return SuiteResult()
    first = min(min(paths) for paths in selected.values())
    try:
        async with start_standalone(_with_program(definition, selected), mounts) as skill:
            reply = await skill.call({"script": _PROGRAM, "stdin": json.dumps(selected)}, mocks=[])
        if reply.failure:
            raise reply.failure
    except Failure as failure:
        return _unfinished(first, failure.message)
    try:
        tests = json.loads(reply.output["stdout"])
    except ValueError:
        return _unfinished(first, reply.output["stderr"][-_MAX_STDERR:] or "they ended the process")
    outcomes = [test.pop("outcome") for test in tests]
    failed = [FailedTest(**t) for t, end in zip(tests, outcomes, strict=True) if end == "failed"]
    return SuiteResult(outcomes.count("passed"), outcomes.count("skipped"), failed)


def _unfinished(file: str, cause: str) -> SuiteResult:
    return SuiteResult(failed=[FailedTest(file, 1, "", f"the tests did not finish: {cause}")])


def _with_program(definition: Definition, selected: dict[str, list[str]]) -> Definition:
    """Returns a script skill with the skill's files, variables and packages, and its tests' too."""
    files, settings, packages = definition.files, definition.settings, definition.packages
    python = settings.dependencies.python
    if "pytest" in selected and "pytest" not in map(package_name, python):
        python = [*python, "pytest"]
    roots = [path for paths in selected.values() for path in paths] + ["tests/conftest.py"]
    programs = open_programs(files, [*roots, *(path for path in files if path.endswith(".py"))])
    imports = undeclared.find(files, programs, roots, python + packages.python)
    by_module = {each.module: each for each in (*imports, *packages.imports)}

    scripts = [*layout.code(files), _PROGRAM]
    as_script = {"shape": Shape.SCRIPT, "scripts": scripts, "workflow": None}
    asked = settings.permissions
    # Hosts bring the placeholders of their keys. The empty list of mocks still cuts them off.
    kept = {"secrets": asked.secrets, "network": asked.hosts if asked.credentials else False}
    return replace(
        definition,
        contract=definition.contract.model_copy(update=as_script | vars(script_interface(scripts))),
        settings=Settings(timeout_seconds=_SECONDS, memory_limit=_MEMORY).model_copy(
            update={
                "env": settings.env,
                "dependencies": settings.dependencies.model_copy(
                    update={"python": python, "skills": []}
                ),
                "permissions": Permissions().model_copy(update=kept),
            }
        ),
        files={**files, _PROGRAM: Path(__file__).with_name("program.py").read_bytes()},
        # Packages are kept by revision, and these are not those of the skill itself.
        digest=definition.digest[::-1],
        packages=packages.model_copy(update={"imports": list(by_module.values())}),
    )
