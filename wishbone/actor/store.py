"""What the engine needs from the disk. The `state` package provides it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from wishbone.actor.batch import Batch
from wishbone.actor.errors import WishboneError
from wishbone.actor.receipt import Receipt

if TYPE_CHECKING:
    from wishbone.actor.ports import Input
    from wishbone.actor.queue import Queue

# A saved value whose key begins so outlasts a finished job, because it says what must never come twice.
LASTING = "lasting:"


class Unstorable(WishboneError):
    """A value has no form on disk."""


class Spool(Protocol):
    """One queue's part of the journal. A batch given to it keeps a share of its receipt until it is synced."""

    # The events that have not been read back.
    length: int

    def trouble(self) -> str | None:
        """Say why no more should be written for now."""

    def push(self, batch: Batch) -> None:
        """Write a batch, to be read back by `fetch`."""

    def secure(self, batch: Batch) -> Batch:
        """Write a batch that stays in memory, and return it under a receipt that erases it again."""

    def trim(self, batch: Batch) -> None:
        """Rewrite an entry as what is left of it."""

    def fetch(self) -> None:
        """Have the oldest batches given to the queue's `restore` soon."""


class Store(Protocol):
    # Set if the last router to use this store did not stop cleanly: when it started.
    crashed_since: float | None
    # Differs between runs if anything in the resolved blueprint does.
    fingerprint: str

    def claim(self) -> None:
        """Take the store for this router alone, or raise."""

    def try_claim(self) -> bool: ...

    def identity(self) -> str:
        """Claim the store, and return a name for it that brokers can know this router by."""

    def identity_or_random(self) -> str:
        """As `identity`, for a router that can do without the store."""

    def spool(self, queue: "Queue") -> Spool | None:
        """Return a spool, unless the store cannot be claimed."""

    def keep_failed(self, port: "Input", batch: Batch, errors: list[str], on_kept: Callable[[], object]) -> None: ...

    def keep_scrap(self, content: bytes) -> str:
        """Put bytes that belong nowhere into a file, and return its path."""

    def load(self, module: str) -> dict[str, Any]:
        """Return what a module saved in earlier runs."""

    def save(self, module: str, key: str, value: Any, receipt: Receipt | None = None) -> None:
        """Save a value soon; None removes it. A receipt stays open until it is synced."""
