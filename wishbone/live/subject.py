"""What the views look at: one router, or all the instances of one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from wishbone.live.picture import Picture
    from wishbone.live.tables import Tables


class Subject(Protocol):
    @property
    def is_running(self) -> bool: ...

    def picture(self) -> "Picture": ...

    def tables(self) -> "Tables": ...

    def tap(self, queue: str, rate: float, whole: bool) -> Iterator[dict[str, Any]]:
        """Yield, several times a second, some `events` and how many were `missed`; or once an `error`."""
