"""Decides which revisions may start on a warm pool's runner, and what each pool holds."""

from collections import Counter
from collections.abc import Hashable
from fnmatch import fnmatchcase
from itertools import count
from typing import TypeVar

from skill_operator.api.platform import WarmPoolSizes
from skill_operator.api.revision import Revision

T = TypeVar("T", bound=Hashable)


def may_start_warm(revision: Revision) -> bool:
    """Says whether a pod that was made before the revision can be all that it needs.

    A grant shapes the pod itself. A runner of `concurrency: false` would only have to hand over its
    lock. Stated requests and devices are too dear to reserve, and a pod without them would not
    show that the revision's own fits on a node.
    """
    settings = revision.settings
    has_grants = (
        settings.has_effects
        or settings.required_permissions
        or settings.image
        or settings.pod_labels
        or settings.pod_annotations
    )
    return (
        revision.mode == "deployment"
        and not (has_grants or settings.exclusive or revision.unreadable)
        and not settings.resources.requests
        and settings.resources.limits.keys() <= {"cpu", "memory", "ephemeral-storage"}
    )


def pool_size(sizes: WarmPoolSizes, namespace: str, *, has_quota: bool) -> int:
    """Returns the most runners that wait in a namespace. Its name beats any pattern.

    Of several patterns the longest counts, since the chart's values keep no order.
    """
    matching = [pattern for pattern in sizes.namespaces if fnmatchcase(namespace, pattern)]
    if matching:
        return sizes.namespaces[
            max(matching, key=lambda each: (each == namespace, len(each), each))
        ]
    return 0 if has_quota else sizes.size


def share_out(size: int, skills: Counter[T]) -> Counter[T]:
    """Deals a pool's places to the kinds of pod in turn, the most used first.

    No kind gets more places than it has skills.
    """
    places: Counter[T] = Counter()
    for turn in count():
        kinds = [kind for kind, users in skills.most_common() if users > turn]
        places.update(kinds[: size - places.total()])
        if not kinds or places.total() == size:
            break
    return places
