"""`skillctl test` runs skills' examples and their own tests on this computer."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skill_operator.cli import options
from skill_operator.cli.output import FAILED, fail, note, say, say_json
from skill_operator.cli.sandbox_consent import require_sandbox

if TYPE_CHECKING:
    from skill_operator.loader.folder import SkillFolder
    from skill_operator.local.mounts import Mounts
    from skill_operator.local.own_tests.suite import SuiteResult


@dataclass(frozen=True)
class _SkillResult:
    """How one skill's examples and tests went. With --json, these fields are printed."""

    path: str
    name: str
    ok: bool
    examples: int
    passed: int
    failures: list[str]
    tests: "SuiteResult"


def test(
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Skills, or folders of them.")],
    workdir: options.Workdir = None,
    env_file: options.EnvFile = None,
    connect_to: options.ConnectTo = None,
    models: options.Models = None,
    values: options.Values = None,
    shell: options.Shell = False,
    unconfined: options.Unconfined = False,
    confirm: options.Confirm = False,
    as_json: options.Json = False,
) -> None:
    """Run each skill's examples and its tests/ folder in the real sandbox. Exits 1 if any fails."""
    import asyncio

    from skill_operator.loader.folder import discover

    mounts = options.read_mounts(workdir, env_file, values, shell, paths, connect_to, models)
    mounts = replace(mounts, needs_keys=False)
    require_sandbox(unconfined)
    folders = [folder for path in paths for folder in discover(path)]
    if not folders:
        fail("found no skill.md")
    results = []
    for folder in folders:
        result = asyncio.run(_test_skill(folder, mounts, confirm))
        results.append(result)
        if not as_json:
            _show(result)
    if as_json:
        say_json([asdict(result) for result in results])
    raise typer.Exit(0 if all(result.ok for result in results) else FAILED)


def _show(result: _SkillResult) -> None:
    verdict = "ok" if result.ok else "FAILED"
    count = f"{result.passed} of {result.examples}" if result.examples else "no"
    line, tests = f"{verdict:6} {result.name}: {count} examples", result.tests
    if ran := tests.passed + len(tests.failed):
        line += f", {tests.passed} of {ran} tests"
    if tests.skipped:
        line += f", {tests.skipped} skipped"
    say(line)
    failed_tests = [
        ": ".join(filter(None, (f"{each.file}:{each.line}", each.name, each.message)))
        for each in tests.failed
    ]
    for failure in result.failures + failed_tests:
        say(f"    {failure}".replace("\n", "\n        "))


async def _test_skill(folder: "SkillFolder", mounts: "Mounts", confirm: bool) -> _SkillResult:
    from skill_operator.base.errors import Failure
    from skill_operator.contract.definition import Shape
    from skill_operator.driver.checks import example_problem
    from skill_operator.local.own_tests.suite import SuiteResult, run_own_tests
    from skill_operator.local.runners.standalone import start_standalone

    loaded = mounts.load(folder)
    definition = loaded.definition
    failures = list(map(folder.describe, loaded.errors))
    passed = 0
    for warning in loaded.diagnostics:
        if warning.code in ("local", "mock") and warning.severity == "warning":
            note(f"warning: {loaded.name}: {warning.message}")
    examples = definition.contract.examples if definition else []
    if definition and not definition.contract.is_mocked:
        if definition.settings.has_network:
            note(f"note: {loaded.name}: its examples with no `mocks` use the real network.")
        if definition.settings.has_api:
            note(f"note: {loaded.name}: its examples with no `mocks` use real skills and models.")
    if definition and examples and definition.settings.needs_confirmation and not confirm:
        document = folder.path_of(definition.contract.document)
        failures.append(f"{document}:1: it needs confirmation; pass --confirm")
    elif definition and definition.contract.shape == Shape.TYPED:
        try:
            async with start_standalone(definition, mounts, folder) as skill:
                for line in skill.missing_packages:
                    note(f"warning: {loaded.name}: {line}")
                for example in examples:
                    reply = await skill.call(example.input, mocks=example.mocks, confirmed=confirm)
                    if fault := example_problem(example, reply):
                        failures.append(f"{folder.path_of(example.file)}:{example.line}: {fault}")
                    else:
                        passed += 1
        except Failure as failure:
            failures.append(f"{folder.directory}/{failure.message}")
    tests = await run_own_tests(definition, mounts) if definition else SuiteResult()
    failed = [replace(each, file=str(folder.path_of(each.file))) for each in tests.failed]
    return _SkillResult(
        path=str(folder.path),
        name=loaded.name,
        ok=not failures and not failed,
        examples=len(examples),
        passed=passed,
        failures=failures,
        tests=replace(tests, failed=failed),
    )
