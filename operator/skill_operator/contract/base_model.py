"""The base class of the models that are stored in Kubernetes or read from a skill's files."""

from typing import Any, Self
from weakref import WeakValueDictionary

from pydantic import (
    BaseModel,
    ConfigDict,
)
from pydantic.alias_generators import to_camel

_interned: WeakValueDictionary[tuple[type, str], Any] = WeakValueDictionary()


class Model(BaseModel):
    # A model is frozen, is camelCase in JSON, and refuses unknown keys. For a model in a CRD, the
    # docstrings of the class and of its fields are the descriptions that `kubectl explain` prints.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    def interned(self) -> Self:
        """Returns the one copy of this value. Thousands of skills have the same settings."""
        known: Self = _interned.setdefault(
            (type(self), self.model_dump_json(exclude_unset=True)), self
        )
        return known

    def to_json(self) -> dict[str, Any]:
        """Returns the form that is stored in Kubernetes."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
