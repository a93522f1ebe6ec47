"""Receipts tell an input when everything that came of a batch is safe."""

from collections.abc import Callable, Collection


class Receipt:
    """Settles when its last share is released. Whoever makes one owns the first share."""

    __slots__ = ("_callbacks", "_shares", "counted", "issuer")

    def __init__(self, issuer: object = None, *, counted: bool = True) -> None:
        self.issuer = issuer
        self.counted = counted
        self._shares = 1
        self._callbacks: list[Callable[[], object]] = []

    @classmethod
    def covering(cls, receipts: Collection["Receipt"]) -> "Receipt":
        """Make a receipt that keeps all the given ones open until it settles."""
        cover = cls(counted=not receipts or any(receipt.counted for receipt in receipts))
        for receipt in receipts:
            receipt.hold()
            cover.when_settled(receipt.release)
        return cover

    @property
    def settled(self) -> bool:
        return not self._shares

    def hold(self) -> None:
        self._shares += 1

    def release(self) -> None:
        self._shares -= 1
        if not self._shares:
            callbacks, self._callbacks = self._callbacks, []
            for callback in callbacks:
                callback()

    def when_settled(self, callback: Callable[[], object]) -> None:
        """Call back once, which may be at once. The callback must not block."""
        if self._shares:
            self._callbacks.append(callback)
        else:
            callback()


def _unwatched(*, counted: bool) -> Receipt:
    receipt = Receipt(counted=counted)
    receipt.release()
    return receipt


# For events that no input waits for, such as those sent from Python.
UNWATCHED = _unwatched(counted=True)
# Logs and metrics stay out of the books, so they never delay an exit.
TELEMETRY = _unwatched(counted=False)
