"""Runs a call in the stored workspace that its headers name, and words what went wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import CallError, CallErrorKind
from ..launch.launcher import Cancellation
from ..revision import PreparedRevision
from ..workspace.checkout import Checkout, Saved
from ..workspace.client import SyncClient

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

    def save(self, folder: Path) -> Saved:
        try:
            checkout = self._checkout or self._make(folder)
            saved = checkout.save(self._client)
        except CallError as error:
            if error.kind in (CallErrorKind.STORAGE_FAILED, CallErrorKind.NOT_SAVED):
                message = f"The call ran, but its changes may not be saved: {error.message}."
                raise CallError(CallErrorKind.NOT_SAVED, message) from None
            message = f"The call ran, but none of its changes were saved: {error.message}."
            raise CallError(error.kind, message, hint=error.hint) from None
        self.artifacts = saved.changed[:_LISTED_IN_A_RUN]
        return saved

    def _fetch(self, checkout: Checkout) -> None:
        with self._revision.workspaces.fresh() as spare:
            checkout.fetch(self._client, self._revision.config.disk_bytes, spare)

    def _make(self, folder: Path) -> Checkout:
        """Has the gateway make the workspace. As that is empty, the folder's files all stay."""
        checkout = Checkout(self.id, folder)
        self._fetch(checkout)
        return checkout
