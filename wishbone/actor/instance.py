"""A process's place among those of `--instances`. The `state` package has the kind that is not alone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

T = TypeVar("T")

SUPERVISOR = 0


class Instance:
    def __init__(self, number: int = 1, count: int = 1) -> None:
        self.number, self.count = number, count
        # For names that must differ between instances. The first keeps those of a router that is alone.
        self.suffix = f"-{number}" if number > 1 else ""
        # Whether it has taken the place of one that died in this run.
        self.is_restarted = False
        # What the supervisor found; see `Store`.
        self.crashed_since: float | None = None

    @property
    def is_supervised(self) -> bool:
        return self.count > 1 and self.number != SUPERVISOR

    def agree(self, topic: str, decide: Callable[[], T]) -> T:
        """Return what the first instance to ask about a topic in this run decided."""
        return decide()

    def overrule(self, topic: str, answer: object) -> None:
        """Have `agree` give this from now on."""

    def turn_at(self, name: str) -> AbstractContextManager[object]:
        """Keep the others from something, such as stdout, while this one uses it."""
        return nullcontext()

    def mark_writing(self, inode: int, is_writing: bool) -> None:
        """Note whether a locked file is being written."""

    def is_half_written(self, inode: int) -> bool:
        """Say whether the last to write to a locked file did not get to the end."""
        return False
