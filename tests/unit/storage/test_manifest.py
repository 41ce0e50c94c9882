"""Changes merge into a manifest unless they clash."""

import pytest

from skill_operator.api.platform import WorkspaceLimits
from skill_operator.base.errors import Failure
from skill_operator.storage.manifest import ANY, Change, StoredFile, WorkspaceManifest

LIMITS = WorkspaceLimits(max_size="1Mi", max_files=3)


def manifest(**hashes):
    return WorkspaceManifest(0, {path: StoredFile(hash, 1) for path, hash in hashes.items()})


def merge(before, changes, save="save"):
    as_changes = {
        path: Change(base, new and StoredFile(new, 2**20 if new == "huge" else 1))
        for path, (base, new) in changes.items()
    }
    return before.merged(as_changes, LIMITS, save)


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ({"b": (None, "2")}, {"a": "1", "b": "2"}),
        ({"a": ("1", "2")}, {"a": "2"}),
        ({"a": ("1", None)}, {}),
        ({"a": (ANY, "2")}, {"a": "2"}),
        ({"a": ("1", None), "a/b": (None, "2")}, {"a/b": "2"}),
        ({"gone/": ("folder", None)}, {"a": "1"}),
        ({"a": ("0", "2")}, "conflict"),
        ({"a": ("0", "1")}, "conflict"),
        ({"a": (None, "2")}, "conflict"),
        ({"a": ("0", None)}, "conflict"),
        ({"b": ("0", "2")}, "conflict"),
        ({"a/b/c": (None, "2")}, "conflict"),
        ({"a/": (None, "folder")}, "conflict"),
        ({"b": (None, "huge")}, "workspace_full"),
        (dict.fromkeys("bcd", (None, "2")), "workspace_full"),
    ],
)
def test_merging(changes, result):
    try:
        merged = merge(manifest(a="1"), changes)
    except Failure as failure:
        assert failure.kind == result
    else:
        assert {path: file.sha256 for path, file in merged.entries.items()} == result


def test_a_save_that_is_sent_again_counts_once():
    first = merge(manifest(a="1"), {"a": ("1", "2")}, "first")
    later = WorkspaceManifest.parse(merge(first, {"a": ("2", "3")}, "later").dump())
    assert merge(later, {"a": ("1", "2")}, "first") == later


def test_a_workspace_over_a_lowered_limit_can_shrink():
    assert len(merge(manifest(**dict.fromkeys("abcde", "1")), {"a": ("1", None)}).entries) == 4


def test_the_first_format_still_opens():
    stored = (
        b'{"expires":5.0,"saves":["s"],"entries":{"a":["h",1,true,"o"],"d/":["folder",0,false,""]}}'
    )
    entries = {"a": StoredFile("h", 1, True, "o"), "d/": StoredFile("folder", 0)}
    assert WorkspaceManifest.parse(stored) == WorkspaceManifest(5, entries, ("s",))
