"""Runs a skill's tests inside the sandbox, with only the standard library and the skill's packages.

It reads the result of `select_tests` from stdin, and prints a JSON list with each test's outcome.
"""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import traceback
import unittest
from pathlib import Path
from typing import Any

_MAX_MESSAGE = 2000
_NODE_REPORTER = """
export default async function* (events) {
  for await (const { type, data } of events) {
    const error = data.details?.error, cause = error?.cause ?? error;
    if (type == "test:stderr") yield JSON.stringify({ stderr: data.message }) + "\\n";
    if (type != "test:pass" && type != "test:fail") continue;
    if (error ? error.failureType == "subtestsFailed" : data.details.type == "suite") continue;
    const outcome = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
    const message = String(cause?.message ?? cause ?? ""), stack = cause?.stack ?? "";
    const { name, file, line } = data;
    yield JSON.stringify({ outcome, name, file, line, message, stack }) + "\\n";
  }
}
"""
_outcomes: list[dict[str, object]] = []


def _record(
    outcome: str, file: str, name: str = "", message: str = "", trace: str = "", line: int = 1
) -> None:
    """Notes a test's outcome. Its line is the last one of its file that the trace names."""
    lines = re.findall(rf'{re.escape(file)}(?:", line |: line |:)(\d+)', trace)
    message = message.replace(f"{Path.cwd()}/", "").strip()[-_MAX_MESSAGE:]
    at = int(lines[-1]) if lines else line
    _outcomes.append(
        {"outcome": outcome, "file": file, "line": at, "name": name, "message": message}
    )


class _PytestPlugin:
    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            file, _, name = report.nodeid.partition("::")
            trace = report.longreprtext
            message = "\n".join(re.findall(r"(?m)^E {1,3}(.*)", trace)) or trace
            line = (report.location[1] or 0) + 1 if name else 1
            _record(report.outcome, file, name, message, trace, line)


def _run_pytest(files: list[str]) -> None:
    options = ["-q", "--tb=short", "--rootdir=.", "--continue-on-collection-errors"]
    options += ["-o", f"cache_dir={tempfile.mkdtemp()}"]
    status = importlib.import_module("pytest").main([*options, *files], [_PytestPlugin()])
    if status not in (0, 1, 5):  # 1 means that tests failed, and 5 that there are none.
        sys.exit(f"pytest stopped with status {int(status)}")


def _run_unittest(file: str) -> None:
    result = unittest.TestResult()
    path = Path(file).resolve()
    is_package = path.with_name("__init__.py").exists()
    sys.path.insert(0, str(path.parent))
    name = file.removesuffix(".py").replace("/", ".") if is_package else path.stem
    sys.modules.pop(name, None)  # A file in another folder may have had this name.
    try:
        unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(name)).run(result)
    except unittest.SkipTest:
        _record("skipped", file)
    except (Exception, SystemExit) as error:
        _record("failed", file, "", f"{type(error).__name__}: {error}", traceback.format_exc())
    failed = result.failures + result.errors
    failed += [(test, "It was expected to fail.") for test in result.unexpectedSuccesses]
    for test, trace in failed:
        message = re.split(r'(?m)^  File ".*\n(?:    .*\n)*', trace)[-1]
        _record("failed", file, test.id().removeprefix(f"{name}."), message, trace)
    skipped = result.skipped + result.expectedFailures
    for _ in skipped:
        _record("skipped", file)
    # A subtest stands for its test, and a failure of `setUpClass` is no test that ran.
    tests = [getattr(test, "test_case", test) for test, _ in failed + skipped]
    not_passed = {test.id() for test in tests if isinstance(test, unittest.TestCase)}
    for _ in range(result.testsRun - len(not_passed)):
        _record("passed", file)


def _run(*command: str) -> "subprocess.CompletedProcess[str]":
    if not shutil.which(command[0]):
        return subprocess.CompletedProcess(command, 127, "", f"{command[0]} is not installed")
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _record_exit(file: str, done: "subprocess.CompletedProcess[str]", trace: str = "") -> None:
    message = f"{done.stdout}{done.stderr}It exited with {done.returncode}."
    _record("failed" if done.returncode else "passed", file, "", message, done.stderr + trace)


def _run_bash(file: str) -> None:
    """Sources the file below a trap that notes the line of each command before it runs."""
    with tempfile.NamedTemporaryFile("r") as last:
        trap = f'[[ $BASH_SOURCE != "$0" ]] || echo "$0:$LINENO" >|{last.name}'
        done = _run("bash", "-T", "-c", f"trap '{trap}' DEBUG; source \"$0\"", file)
        _record_exit(file, done, last.read())


def _run_node(file: str) -> None:
    reporter = Path(tempfile.mkdtemp(), "reporter.mjs")
    reporter.write_text(_NODE_REPORTER)
    done = _run("node", "--test", f"--test-reporter={reporter}", file)
    events = [json.loads(line) for line in done.stdout.split("\n") if line.startswith("{")]
    stderr = "".join(event.get("stderr", "") for event in events)
    tests = [event for event in events if "outcome" in event]
    for test in tests:
        name, message, stack = test["name"], test["message"], test["stack"]
        if name.endswith(file):  # The file itself failed, outside any test.
            name, message, stack = "", stderr or message, stderr
        innermost_last = "\n".join(reversed(stack.split("\n")))
        _record(test["outcome"], file, name, message, innermost_last, test.get("line") or 1)
    if not tests:
        _record_exit(file, done)


def main() -> None:
    selected = json.load(sys.stdin)
    os.chdir(os.environ["SKILL_DIR"])
    with os.fdopen(os.dup(1), "w") as results:
        os.dup2(2, 1)
        for file in selected.get("python", []):
            _record_exit(file, _run(sys.executable, file))
        for kind, run in (("bash", _run_bash), ("node", _run_node), ("unittest", _run_unittest)):
            for file in selected.get(kind, []):
                run(file)
        if "pytest" in selected:
            _run_pytest(selected["pytest"])
        json.dump(_outcomes, results)


if __name__ == "__main__":
    main()
