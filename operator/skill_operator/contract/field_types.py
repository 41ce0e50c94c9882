"""The types that several settings share: quantities, durations, paths and names."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

MIB = 2**20
_UNITS: dict[str, int | Decimal] = {
    "": 1,
    "m": Decimal("0.001"),
    "k": 10**3,
    "M": 10**6,
    "G": 10**9,
    "T": 10**12,
    "Ki": 2**10,
    "Mi": 2**20,
    "Gi": 2**30,
    "Ti": 2**40,
}
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_LABEL_NAME = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = rf"([a-z0-9]([-.a-z0-9]{{0,251}}[a-z0-9])?/)?{_LABEL_NAME}"
_LABEL_RULE = "up to 63 letters, digits and inner '-', '_' or '.'"
QUANTITY = r"([0-9]{1,18}(?:\.[0-9]{1,9})?)(" + "|".join(_UNITS) + ")"


@lru_cache(maxsize=256)
def amount(quantity: str) -> Decimal:
    """Returns the number that a Kubernetes quantity such as `500m` or `256Mi` stands for."""
    match = re.fullmatch(QUANTITY, quantity)
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 500m, 2 or 256Mi")
    return Decimal(match[1]) * _UNITS[match[2]]


def _quantity(value: object) -> str:
    amount(str(value))
    return str(value)


def _memory(value: object) -> str:
    """Returns an amount of memory as a quantity. A bare number is MiB, and so is `MB`."""
    text = re.sub(r"(?i)\s*([kmg])i?b$", lambda unit: unit[1].upper() + "i", str(value))
    text = text + "Mi" if text.isdecimal() else text.replace(" ", "")
    if amount(text) < 16 * MIB:
        raise ValueError(f"{value!r} is under the 16Mi that a process needs to start")
    return text


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected seconds, or a duration such as 30s, 5m or 1h")
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h)", str(value))
    return float(match[1]) * _SECONDS_IN[match[2]] if match else value


def _absolute(path: str) -> str:
    if not re.fullmatch(r"(/[^/\0:]+)+/?", path) or {".", ".."} & set(path.split("/")):
        raise ValueError(f"{path!r} must be an absolute path below /, with no . or ..")
    return path.rstrip("/")


def _label_key(key: str) -> str:
    if not re.fullmatch(_LABEL_KEY, key):
        raise ValueError(f"the key must be NAME or lower-case.domain/NAME, with {_LABEL_RULE}")
    if key.startswith("skill-operator.dev/"):
        raise ValueError("the key is the operator's own")
    return key


def _label_value(value: str) -> str:
    if value and not re.fullmatch(_LABEL_NAME, value):
        raise ValueError(f"a label's value has {_LABEL_RULE}. An annotation can hold other text")
    return value


Quantity = Annotated[str, BeforeValidator(_quantity, json_schema_input_type=str | float)]
Memory = Annotated[str, BeforeValidator(_memory, json_schema_input_type=str | int)]
Seconds = Annotated[
    float, Field(gt=0, le=7 * 86400), BeforeValidator(_seconds, json_schema_input_type=str | float)
]
AbsolutePath = Annotated[str, AfterValidator(_absolute)]
ObjectName = Annotated[str, Field(pattern=r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$", max_length=253)]
EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
LabelKey = Annotated[str, AfterValidator(_label_key)]
LabelValue = Annotated[str, AfterValidator(_label_value)]
Port = Annotated[int, Field(ge=1, le=65535)]
Percent = Annotated[float, Field(ge=0, le=100)]
