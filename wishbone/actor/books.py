"""Where every event went."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from gevent.event import Event as Signal

from wishbone.actor.receipt import Receipt


class Totals:
    """received + created = delivered + dropped + failed + waiting.

    `created` counts copies and events that modules made. Logs and metrics are left out.
    """

    def __init__(self, *parts: "Totals") -> None:
        """Start with the sum of other totals."""
        self.received: int = sum(part.received for part in parts)
        self.created: int = sum(part.created for part in parts)
        self.delivered: int = sum(part.delivered for part in parts)
        self.dropped: Counter[str] = sum((part.dropped for part in parts), Counter())
        self.failed: int = sum(part.failed for part in parts)
        self.waiting: int = sum(part.waiting for part in parts)
        # Requests that were turned away, by reason. Their events were never received.
        self.refused: Counter[str] = sum((part.refused for part in parts), Counter())

    def __str__(self) -> str:
        return (
            f"received {self.received:,}, created {self.created:,}, delivered {self.delivered:,}, "
            f"dropped {_itemized(self.dropped)}, failed {self.failed:,}, waiting {self.waiting:,}"
        ) + (f"; requests refused {_itemized(self.refused)}" if self.refused else "")


class Books(Totals):
    """A running router's totals."""

    def __init__(self) -> None:
        super().__init__()
        self.failed_at: Counter[str] = Counter()
        # The last of each batch that had any: the time, queue, error and data.
        self.recent_failures: deque[tuple[float, str, str, Any]] = deque(maxlen=10)
        self.nothing_waits = Signal()


def _itemized(counts: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
    return f"{counts.total():,} ({reasons})" if reasons else "0"


class Turn:
    """One module's stretch of work, entered with `with`. Turns may nest.

    When the outermost ends, what the module sent moves on, and only then are the receipts
    of what it finished released. Events that went in and did not come out were delivered,
    if the module is an output, or else dropped; any surplus was created.
    """

    def __init__(self, books: Books, flush: Callable[[], None], *, drop_reason: str | None) -> None:
        self.books = books
        self._flush = flush
        self._drop_reason = drop_reason
        # With parallel streams, a turn that ends need not be inside the others that go on.
        self.overlaps = False
        self._depth = 0
        self._unexplained = 0
        self._finished: list[Receipt] = []

    def __enter__(self) -> None:
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        is_last = self._depth == 1 or self.overlaps
        if is_last:
            self._flush()
        self._depth -= 1
        if not is_last:
            return
        books = self.books
        unexplained, self._unexplained = self._unexplained, 0
        if unexplained < 0:
            books.created -= unexplained
        elif self._drop_reason is None:
            books.delivered += unexplained
        elif unexplained:
            books.dropped[self._drop_reason] += unexplained
        finished, self._finished = self._finished, []
        for receipt in finished:
            receipt.release()
        if not books.waiting:
            books.nothing_waits.set()

    def receive(self, count: int, receipt: Receipt) -> None:
        """An input has brought in events, and is done with its share of their receipt."""
        self._finished.append(receipt)
        self.books.received += count
        self._unexplained += count

    def finish(self, count: int, receipt: Receipt) -> None:
        """The module is done with events that were waiting, and with one share of a receipt."""
        self._finished.append(receipt)
        if receipt.counted:
            self.books.waiting -= count
            self._unexplained += count

    def keep(self, count: int, receipt: Receipt) -> None:
        """Events go on waiting: they are held, or put back."""
        if receipt.counted:
            self.books.waiting += count
            self._unexplained -= count

    def send(self, count: int, receipt: Receipt, *, are_copies: bool) -> None:
        if not receipt.counted:
            return
        if self._depth and self._drop_reason is not None and not are_copies:
            self._unexplained -= count
        else:
            self.books.created += count

    def drop(self, count: int, receipt: Receipt, reason: str) -> None:
        if receipt.counted and count:
            self.books.dropped[reason] += count
            self._unexplained -= count

    def fail(self, count: int, receipt: Receipt) -> None:
        if receipt.counted:
            self.books.failed += count
            self._unexplained -= count
