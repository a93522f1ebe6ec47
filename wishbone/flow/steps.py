"""The steps of a flow, and what each has counted."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from wishbone.flow.signals import Break, Interruption, Skip

if TYPE_CHECKING:
    from wishbone.flow.flow import Flow

Kind = Literal["then", "tap", "each", "repeat", "skip_if", "break_if"]
Function = Callable[[Any], Any]

COUNTS = "calls", "items", "skips", "breaks"


class Repeat(NamedTuple):
    """One of several sources of a loop that gives the value it got, once for each of its items."""

    source: Callable[[Any], Iterable[Any]]


class Step:
    __slots__ = ("aim", "branch", "counters", "function", "kind", "members", "name", *COUNTS)

    def __init__(self, kind: Kind, name: str) -> None:
        self.kind, self.name = kind, name
        self.function: Function | None = None
        self.branch: Flow[Any] | None = None
        # The sources of a loop that has several.
        self.members: list[Step] = []
        # The loop and the flow that a test interrupts.
        self.aim: tuple[str | None, Flow[Any] | str | None] = None, None
        # Of a loop, `calls` are the times that it has ended.
        self.calls = self.items = self.skips = self.breaks = 0
        # For your own counts.
        self.counters: Counter[str] = Counter()

    @property
    def is_loop(self) -> bool:
        return self.kind in ("each", "repeat")

    @property
    def returns(self) -> bool:
        return self.kind in ("then", "each")

    def as_callable(self) -> Function:
        if self.members:
            return self._in_turn
        assert self.function
        if self.kind in ("skip_if", "break_if"):
            return partial(self._test, self.function, Skip if self.kind == "skip_if" else Break)
        return self.function

    def count(self, signal: type[Interruption]) -> None:
        if issubclass(signal, Skip):
            self.skips += 1
        else:
            self.breaks += 1

    def _test(self, test: Function, signal: type[Interruption], value: Any) -> None:
        if test(value):
            raise signal(self.aim[0], flow=self.aim[1])

    def _in_turn(self, value: Any) -> Iterator[Any]:
        for member in self.members:
            returns = member.returns
            for item in member.as_callable()(value):
                member.items += 1
                value = item if returns else value
                yield value
            member.calls += 1

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"
