"""Runs a call in the stored workspace that its headers name, and words what went wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import CallError, CallErrorKind
from ..launch.launcher import Cancellation
from ..revision import PreparedRevision
from ..workspace.checkout import Checkout, Saved
from ..workspace.client import SyncClient
from .skill_files import is_copy

_LISTED_IN_A_RUN = 100


class StoredWorkspace:
    """One call's access to a workspace, or for a run to one that is made only if it is needed."""

    def __init__(
        self, revision: PreparedRevision, headers: dict[str, str], cancellation: Cancellation
    ) -> None:
        self._revision = revision
        self.given = headers.get("x-skill-workspace")
        self.id = self.given or headers["x-skill-new-workspace"]
        self._client = SyncClient(
            headers["x-skill-gateway"], headers["x-skill-ticket"], cancellation.sleep
        )
        self._checkout: Checkout | None = None
        self._changes: dict[str, bool] = {}  # so far; True for a file that was deleted
        self.artifacts: list[str] = []

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """Yields a folder with the workspace's files."""
        if not self.given:
            with self._revision.workspaces.fresh() as empty:
                yield empty
            return
        with self._revision.checkouts.checkout(self.id) as self._checkout:
            try:
                self._fetch(self._checkout)
            except CallError as error:
                message = f"Nothing ran, since the workspace cannot be fetched: {error.message}."
                raise CallError(error.kind, message, hint=error.hint) from None
            yield self._checkout.tree.root

    def sync(self, *, fetch: bool) -> None:
        """Saves while the call runs, and then perhaps fetches what a nested call has changed."""
        checkout = self._checkout
        assert checkout
        self._add_up(checkout.save(self._client, is_copy))
        checkout.reusable = False  # the call goes on, and may yet be killed
        before = dict(checkout.entries)
        if not fetch:
            checkout.outwait_the_clock()
            return
        self._fetch(checkout)
        after = checkout.entries
        changed = (path for path in {*before, *after} if before.get(path) != after.get(path))
        self._changes |= {path: path not in after for path in changed if path[-1] != "/"}

    def _add_up(self, saved: Saved) -> Saved:
        """Returns all that the call and its children have changed, up to this save."""
        self._changes |= dict.fromkeys(saved.changed, False) | dict.fromkeys(saved.deleted, True)
        deleted = sorted(path for path, is_deleted in self._changes.items() if is_deleted)
        return Saved(sorted(self._changes.keys() - deleted), deleted, saved.warnings)

    def save(self, folder: Path) -> Saved:
        try:
            checkout = self._checkout or self._make(folder)
            saved = self._add_up(checkout.save(self._client))
        except CallError as error:
            if error.kind in (CallErrorKind.STORAGE_FAILED, CallErrorKind.NOT_SAVED):
                message = f"The call ran, but its changes may not be saved: {error.message}."
                raise CallError(CallErrorKind.NOT_SAVED, message) from None
            message = f"The call ran, but none of its changes were saved: {error.message}."
            raise CallError(error.kind, message, hint=error.hint) from None
        self.artifacts = saved.changed[:_LISTED_IN_A_RUN]
        return saved

    def _fetch(self, checkout: Checkout) -> None:
        revision = self._revision
        checkout.fetch(self._client, revision.config.disk_bytes, revision.workspaces.fresh)

    def _make(self, folder: Path) -> Checkout:
        """Has the gateway make the workspace. As that is empty, the folder's files all stay."""
        checkout = Checkout(self.id, folder)
        self._fetch(checkout)
        return checkout
