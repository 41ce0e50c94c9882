"""Observes the calls to a function for a while, and then leaves no trace.

An audit hook would see more, but cannot be removed, and makes `copy.deepcopy` twice as slow.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # typing is not loaded
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Watched:
    """Takes the place of a function or method, and shows `observe` its arguments or its result."""

    def __init__(
        self, owner: Any, name: str, observe: Callable[..., object], of_result: bool = False
    ) -> None:
        self._owner, self._name, self._observe, self._of_result = owner, name, observe, of_result
        self.function = getattr(owner, name)
        setattr(owner, name, self)

    def __call__(self, *arguments: object, **options: object) -> object:
        if not self._of_result:
            self._observe(*arguments, **options)
        result = self.function(*arguments, **options)
        if self._of_result:
            self._observe(result)
        return result

    def __get__(self, instance: object, owner: type) -> object:
        is_method = isinstance(self._owner, type) and instance is not None
        return (lambda *arguments: self(instance, *arguments)) if is_method else self

    def __getattr__(self, name: str) -> object:
        return getattr(self.function, name)

    # `shutil` looks for `os.stat` in `os.supports_dir_fd` and the like.
    def __hash__(self) -> int:
        return hash(self.function)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.function

    def restore(self) -> None:
        if vars(self._owner)[self._name] is self:
            setattr(self._owner, self._name, self.function)


def restore_copies() -> None:
    """Gives the real function to each module that has imported a watched one by its name."""
    for module in list(sys.modules.values()):
        if type(module) is type(sys):  # a lazy one would load at a touch
            names = vars(module)
            for name in [name for name, value in names.items() if type(value) is Watched]:
                names[name] = names[name].function
