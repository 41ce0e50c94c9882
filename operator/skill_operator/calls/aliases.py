"""Finds a skill by one of its aliases, and the names that are close to one that is not found."""

from collections.abc import Iterable
from difflib import get_close_matches

from skill_operator.base.object_key import ObjectKey

_MOST_COMPARED = 200


class Aliases:
    def __init__(self) -> None:
        self._owners: dict[ObjectKey, set[ObjectKey]] = {}
        self._claimed: dict[ObjectKey, list[ObjectKey]] = {}

    def put(self, skill: ObjectKey, names: Iterable[str]) -> None:
        """Replaces the aliases that a skill claims."""
        for alias in self._claimed.pop(skill, ()):
            self._owners[alias].remove(skill)
            if not self._owners[alias]:
                del self._owners[alias]
        for name in set(names):
            alias = ObjectKey(skill.namespace, name)
            self._owners.setdefault(alias, set()).add(skill)
            self._claimed.setdefault(skill, []).append(alias)

    def owner(self, alias: ObjectKey) -> ObjectKey | None:
        """Returns None for an alias that no skill claims, or that several do."""
        owners = self._owners.get(alias, ())
        return next(iter(owners)) if len(owners) == 1 else None


def near_names(wanted: str, names: Iterable[str]) -> list[str]:
    """Returns up to three names: other versions of the wanted one, and then likely spellings."""
    wanted = wanted[:63]
    pairs = {wanted[at : at + 2] for at in range(len(wanted) - 1)}
    # Comparing whole names is slow, so they are first ranked by the pairs of letters in common.
    ranked = sorted(names, key=lambda name: (-sum(pair in name for pair in pairs), name))
    likely = ranked[:_MOST_COMPARED]
    longer = [name for name in likely if name.startswith(f"{wanted}-")]
    return list(dict.fromkeys(longer + get_close_matches(wanted, likely, cutoff=0.7)))[:3]
