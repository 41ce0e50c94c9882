"""Holds what is known of one execution of a workflow, and derives its values from that.

The tasks, their outcomes and the failure are all that there is to store. The rest follows from
them, so an execution can be rebuilt from its tasks in any order.
"""

from collections import defaultdict
from collections.abc import Sized
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.reply import Reply
from skill_operator.contract import exact_json
from skill_operator.contract.composition.workflow import MAX_ITEMS, Step, StepCall, Template
from skill_operator.contract.definition import Contract
from skill_operator.contract.expressions.evaluation import typed
from skill_operator.contract.expressions.functions import type_of
from skill_operator.contract.expressions.syntax import ExpressionError
from skill_operator.contract.expressions.templates import evaluate, fill, is_template
from skill_operator.contract.schema.checker import Checker
from skill_operator.contract.schema.json_schema import Schema
from skill_operator.runner.errors import OUTPUT_LIMIT

_STDERR_TAIL = 2000
_SCRIPT_REPLY = {"exit_code", "stdout", "stderr", "files"}


class Task(NamedTuple):
    """Names one call of a step."""

    step: str
    item: int = 0
    attempt: int = 0
    undo: bool = False


@dataclass(frozen=True)
class TaskResult:
    output: bytes = b"null"
    failure: Failure | None = None
    schema: Schema | None = None
    """That of the output."""
    idempotent: bool = False
    """True if the skill may be called again after a call that may have run."""
    exit_code: int = 0
    """That of a script. Whether it fails the task depends on the step."""
    stderr: str = ""
    """The end of what the script wrote there, if its exit code is not 0."""

    @classmethod
    def of(cls, reply: Reply, callee: Contract | None = None, *, idempotent: bool = False) -> Self:
        """A script that ended in a traceback or a signal still answers, but fails its step."""
        failure, schema = reply.failure, callee.reply_schema if callee else None
        may_be_script = not failure and (not callee or callee.takes_files)
        exit_code, stderr = _exit_of(reply) if may_be_script else (0, "")
        if reply.crashed and exit_code:
            failure = Failure(ErrorKind.CRASHED, f"the script crashed:\n{stderr}")
        output = b"null" if failure else reply.text
        return cls(output, failure, schema, idempotent, exit_code, stderr)


def _exit_of(reply: Reply) -> tuple[int, str]:
    """Returns a script's exit code and the end of its stderr, and 0 for any other output."""
    if reply.text.startswith(b'{"exit_code":0,') or b'"exit_code"' not in reply.text:
        return 0, ""
    output = reply.output
    if not (isinstance(output, dict) and output.keys() >= _SCRIPT_REPLY):
        return 0, ""
    return output["exit_code"], str(output["stderr"]).strip()[-_STDERR_TAIL:]


def _judged(result: TaskResult, call: StepCall) -> TaskResult:
    """Makes a failure of an exit code that the step does not allow."""
    code = result.exit_code
    if code in call.allowed_exit_codes:
        return result
    message = f"the script exited with {code}. {result.stderr}".rstrip()
    hint = f"If that is no failure, add `allowed_exit_codes: [{code}]` to the step."
    return TaskResult(failure=Failure(ErrorKind.SKILL_ERROR, message, hint=hint))


class Try(NamedTuple):
    """The latest attempt at one item of a step."""

    attempt: int
    result: TaskResult | None = None
    """None while it runs."""
    ended_at: float = 0

    @property
    def succeeded(self) -> bool:
        return self.result is not None and not self.result.failure


@dataclass
class WorkflowState:
    contract: Contract
    checker: Checker
    input: bytes
    """As the contract has accepted it, with its defaults."""
    deadline: float
    max_output: int = OUTPUT_LIMIT
    failure: Failure | None = None
    """Why it does not go on. Once set, this stays."""
    tries: dict[tuple[str, bool], dict[int, Try]] = field(default_factory=lambda: defaultdict(dict))
    """By step and whether they undo it, and then by item."""
    ended: set[str] = field(default_factory=set)
    """The steps that have succeeded or were skipped."""
    reported: dict[str, dict[str, object]] = field(default_factory=dict)
    """The last progress of each step."""

    def __post_init__(self) -> None:
        assert self.contract.workflow
        self.workflow = self.contract.workflow
        self._steps = {step.id: step for step in self.workflow.steps}
        self._inputs = typed(exact_json.loads(self.input), self.contract.input_schema)
        self._items: dict[str, list[Any] | None] = {}
        self._outputs: dict[str, Any] = {}

    def record(self, task: Task, result: TaskResult | None = None, now: float = 0) -> None:
        """Notes that a task has started or, with a result, ended."""
        if result and result.exit_code and not result.failure:
            result = _judged(result, self._call_of(task))
        tries = self.tries[task.step, task.undo]
        if task.item not in tries or tries[task.item].attempt <= task.attempt:
            tries[task.item] = Try(task.attempt, result, now)

    def _call_of(self, task: Task) -> StepCall:
        step = self._steps[task.step]
        return step.undo if task.undo and step.undo else step.call

    def interrupt(self) -> None:
        """Notes that the execution was cancelled, and with it the tasks that were running."""
        cancelled = Failure(ErrorKind.CANCELLED, "the call was cancelled")
        self.failure = self.failure or cancelled
        for tries in self.tries.values():
            for item, each in tries.items():
                tries[item] = each._replace(result=each.result or TaskResult(failure=cancelled))

    def known_items(self, step: Step) -> Sized:
        """Returns a step's items or, if a rebuilt state has not come to them, those it began."""
        return self._items.get(step.id) or self.tries[step.id, False]

    # The methods below raise ExpressionError. They need the steps that are read to have ended.

    def items(self, step: Step) -> list[Any] | None:
        """Returns what a step is called for: one null without `for_each`, and None if skipped."""
        if step.id not in self._items:
            self._items[step.id] = self._find_items(step)
        return self._items[step.id]

    def input_of(self, task: Task) -> bytes:
        step, call = self._steps[task.step], self._call_of(task)
        scope = self._scope(*call.input.values())
        if step.for_each:
            scope |= {"item": (self.items(step) or [])[task.item], "index": task.item}
        if task.undo:
            scope["output"] = self._output_of_item(step.id, task.item)
        return fill(call.template, scope)

    def output(self) -> bytes:
        """Returns the workflow's own output. Raises Mismatch if that breaks its contract."""
        required = (self.contract.output_schema or {}).get("required", ())
        fields = {}
        for name, template in self.workflow.outputs.items():
            value = fill(template.value, self._scope(template))
            if value != b"null" or name in required:
                fields[name] = exact_json.Text(value)
            if sum(len(each.json) for each in fields.values()) > self.max_output:
                raise ExpressionError(f"they are over the limit of {self.max_output >> 20} MiB")
        return self.checker.output_text(exact_json.dumps(fields))

    def _find_items(self, step: Step) -> list[Any] | None:
        if step.condition:
            holds = self._value(step.condition)
            if not isinstance(holds, bool):
                raise ExpressionError(f"`if` must be true or false, and is {type_of(holds)}")
            if not holds:
                return None
        if not step.for_each:
            return [None]
        items = self._value(step.for_each)
        if not isinstance(items, list | None):
            raise ExpressionError(f"`for_each` must be a list, and is {type_of(items)}")
        if len(items or ()) > MAX_ITEMS:
            raise ExpressionError(f"`for_each` may have {MAX_ITEMS:,} items, and has more")
        return items or []

    def _value(self, template: Template) -> Any:
        scope = self._scope(template)
        if is_template(template.value):
            return evaluate(template.value, scope)
        return exact_json.loads(fill(template.value, scope))

    def _scope(self, *templates: Template) -> dict[str, Any]:
        """Returns the variables of templates. Only the outputs that they read are parsed."""
        steps = {id: self._output_of(id) for each in templates for id in each.steps_read}
        return {"inputs": self._inputs, "steps": steps}

    def _output_of(self, id: str) -> Any:
        if id not in self._outputs:
            step = self._steps[id]
            items = self.items(step)
            outputs = [self._output_of_item(id, item) for item in range(len(items or ()))]
            is_list = step.for_each and items is not None
            self._outputs[id] = outputs if is_list else next(iter(outputs), None)
        return self._outputs[id]

    def _output_of_item(self, id: str, item: int) -> Any:
        found = self.tries[id, False].get(item)
        if not found or not found.result:
            raise ExpressionError(f"the result of the step {id} is lost")
        try:
            # A contract that declares no outputs has let a repeated key pass.
            output = exact_json.loads(found.result.output, unique_keys=not found.result.schema)
            return typed(output, found.result.schema)
        except ValueError as error:
            raise ExpressionError(f"the output of the step {id} is unreadable: {error}") from None
