"""The runner imports nothing from the platform, so its enums are held against the platform's."""

from skill_operator.base.errors import ErrorKind
from skill_operator.contract.definition import Shape
from skill_operator.runner.call.api.messages import CODES
from skill_operator.runner.config import RunnerShape
from skill_operator.runner.errors import CallErrorKind


def test_each_error_kind_but_interrupted_is_in_the_error_table():
    assert set(CallErrorKind) - set(ErrorKind) == {"interrupted"}


def test_the_shapes_are_those_of_a_contract():
    assert set(RunnerShape) == set(Shape)


def test_the_relays_errors_have_the_platforms_codes():
    assert {kind: ErrorKind(kind).code for kind in CODES} == CODES
