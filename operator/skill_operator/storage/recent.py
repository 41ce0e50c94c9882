"""A table of the values that were used last, which is bounded in number and in bytes."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_VALUES = 32
_MOST_BYTES = 6 * 2**20


class RecentValues(Generic[T]):
    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[T, int]] = {}

    def get(self, key: Hashable) -> T | None:
        if key not in self._values:
            return None
        value, _ = self._values[key] = self._values.pop(key)
        return value

    def put(self, key: Hashable, value: T, size: int) -> None:
        self.drop(key)
        self._values[key] = value, size
        while (
            len(self._values) > _MOST_VALUES
            or sum(size for _, size in self._values.values()) > _MOST_BYTES
        ):
            self.drop(next(iter(self._values)))

    def drop(self, key: Hashable) -> None:
        self._values.pop(key, None)
