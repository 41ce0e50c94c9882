"""The steps of a workflow, as they are stored in its contract."""

from functools import cached_property
from typing import Any

from skill_operator.contract import exact_json
from skill_operator.contract.base_model import Model

MAX_STEPS = 50
MAX_ITEMS = 1000
"""In one step's `for_each`."""
MAX_PARALLEL = 64
MAX_RETRIES = 5


class Template(Model):
    """A value with expressions in it, and the line on which it is written."""

    text: str
    """The value as JSON, so that its numbers keep their digits."""
    line: int
    steps_read: list[str] = []

    @cached_property
    def value(self) -> Any:
        return exact_json.loads(self.text)


class StepCall(Model):
    """The call that a step makes, or the one that undoes it."""

    uses: str
    line: int
    input: dict[str, Template] = {}
    retries: int = 0
    allowed_exit_codes: list[int] = []
    """The exit codes besides 0 with which a script has succeeded."""

    @cached_property
    def template(self) -> dict[str, Any]:
        return {name: field.value for name, field in self.input.items()}


class Step(Model):
    id: str
    call: StepCall
    after: list[str] = []
    """The steps that must have ended first: those in `needs`, and those that it refers to."""
    condition: Template | None = None
    for_each: Template | None = None
    max_parallel: int = 4
    undo: StepCall | None = None

    @property
    def calls(self) -> list[StepCall]:
        return [self.call, self.undo] if self.undo else [self.call]


class Workflow(Model):
    steps: list[Step]
    """Each comes after all that it waits for, and otherwise in the order of the file."""
    outputs: dict[str, Template] = {}

    @property
    def has_undo(self) -> bool:
        return any(step.undo for step in self.steps)
