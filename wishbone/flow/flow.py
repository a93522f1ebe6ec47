"""A flow, and the ways to build, run and watch one."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain, count
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, get_args, overload
from weakref import WeakValueDictionary

from wishbone.actor.errors import unknown
from wishbone.flow import saving, signals
from wishbone.flow.engine import Leg, Run, legs_of
from wishbone.flow.host import HOST, Host
from wishbone.flow.signals import FlowError
from wishbone.flow.statistics import FlowStatistics, statistics_of
from wishbone.flow.steps import Function, Kind, Repeat, Step

T = TypeVar("T")
R = TypeVar("R")

Status = Literal["running", "clean", "dirty", "exception"]
Moment = Literal["start", "progress", "skip", "break", "success", "fail"]
Listener = Callable[["Flow[Any]", Step | None], object]

_NUMBERS = count(1)


class Flow(Generic[T]):
    """Steps that work on one value, in order. Calling the flow returns the value at the end.

    Each method that adds a step returns the flow. A step's `name` is by default its function's.
    """

    TOP: ClassVar = signals.TOP
    ALL: ClassVar = signals.ALL

    _alive: ClassVar["WeakValueDictionary[str, Flow[Any]]"] = WeakValueDictionary()

    def __init__(self: "Flow[Any]", name: str | None = None, *, progress_every: int = 1024) -> None:
        if progress_every < 1:
            raise FlowError("progress_every must be at least 1")
        self.name = name or f"flow-{next(_NUMBERS)}"
        self.progress_every = progress_every
        self.steps: dict[str, Step] = {}
        self.parent: Flow[Any] | None = None
        self.status: Status | None = None
        self.started: float | None = None
        self.ended: float | None = None
        self.runs = self.skips = self.breaks = 0
        # For your own counts.
        self.counters: Counter[str] = Counter()
        self._listeners: dict[str, list[Listener]] = {}
        self._repeats: dict[str, Iterator[int]] = defaultdict(lambda: count(2))
        self._alive[self.name] = self

    # Building

    def then(self, function: Callable[[T], R], name: str | None = None) -> "Flow[R]":
        """Replace the value with a function's result. A flow in its place is a branch."""
        return self.add("then", function, name=name)

    def tap(self, function: Callable[[T], object], name: str | None = None) -> "Flow[T]":
        """Call a function or a branch, and keep the value."""
        return self.add("tap", function, name=name)

    @overload
    def each(self, *sources: Callable[[T], Iterable[R]], name: str | None = None) -> "Flow[R]": ...
    @overload
    def each(self, *sources: Callable[[Any], Iterable[Any]] | Repeat, name: str | None = None) -> "Flow[Any]": ...
    def each(self, *sources: Any, name: str | None = None) -> "Flow[Any]":
        """Run the rest of the flow with each item of a source. Of several sources, each gets the last one's last."""
        return self.add("each", *sources, name=name)

    def repeat(self, *sources: Callable[[Any], Iterable[Any]] | Repeat, name: str | None = None) -> "Flow[T]":
        """Run the rest of the flow once for each item, each time with the outcome of the time before."""
        return self.add("repeat", *sources, name=name)

    def skip_if(
        self,
        test: Callable[[T], object],
        name: str | None = None,
        *,
        loop: str | None = None,
        flow: "Flow[Any] | str | None" = None,
    ) -> "Flow[T]":
        """Raise `Skip(loop, flow=flow)` if a test is true."""
        return self.add("skip_if", test, name=name, aim=(loop, flow))

    def break_if(
        self,
        test: Callable[[T], object],
        name: str | None = None,
        *,
        loop: str | None = None,
        flow: "Flow[Any] | str | None" = None,
    ) -> "Flow[T]":
        """Raise `Break(loop, flow=flow)` if a test is true."""
        return self.add("break_if", test, name=name, aim=(loop, flow))

    def add(self, kind: Kind, *functions: Any, name: str | None = None, aim: Any = (None, None)) -> "Flow[Any]":
        """Add a step by the name of the method that would."""
        if name in self.steps:
            raise FlowError(f"{self.name} already has a step {name!r}")
        step = self._made(kind, name or self._free_name(functions[0] if functions else None), functions)
        step.aim, self.steps[step.name] = aim, step
        return self

    def replace(self, name: str, *functions: Any) -> Self:
        """Give a step another function. Its counts start over."""
        old = self.step(name)
        self.steps[name] = self._made(old.kind, name, functions)
        self.steps[name].aim = old.aim
        if old.branch:
            old.branch.parent = None
        return self

    def _made(self, kind: Kind, name: str, functions: tuple[Any, ...]) -> Step:
        step = Step(kind, name)
        if step.is_loop and (len(functions) > 1 or any(isinstance(one, Repeat) for one in functions)):
            for one in functions:
                source = one.source if isinstance(one, Repeat) else one
                step.members.append(self._made("repeat" if source is not one else "each", _name_of(source), (source,)))
        elif len(functions) != 1 or not callable(function := functions[0]):
            raise FlowError(f"{kind} needs a function, not {', '.join(map(repr, functions)) or 'nothing'}")
        elif isinstance(function, Flow):
            step.branch = self._adopted(function, kind)
        else:
            step.function = function
        vars(self).pop("legs", None)
        return step

    def _adopted(self, branch: "Flow[Any]", kind: Kind) -> "Flow[Any]":
        if kind not in ("then", "tap"):
            raise FlowError(f"{kind} cannot take a flow; a branch is added with then or tap")
        if branch in (self, *self.ancestors()):
            raise FlowError(f"{branch.name} cannot contain itself")
        if branch.parent:
            raise FlowError(f"{branch.name} is already a branch of {branch.parent.name}")
        branch.parent = self
        return branch

    def _free_name(self, function: object) -> str:
        stem = _name_of(function)
        names = chain([stem], (f"{stem}_{number}" for number in self._repeats[stem]))
        return next(name for name in names if name not in self.steps)

    # Running

    def __call__(self, value: Any = None) -> T:
        return Run(self, self.legs).whole(value)  # type: ignore[no-any-return]

    def run(self, value: Any = None, /, outbox: Callable[[T], object] | None = None, **queues: Function) -> T:
        """Call the flow. `outbox` gets each value that reaches the end, and the others what steps `send`."""

        def send(queue: str, sent: Any) -> None:
            if not (receiver := outbox if queue == "outbox" else queues.get(queue)):
                raise FlowError(unknown("queue", queue, queues))
            receiver(sent)

        return self.run_for(Host(send, HOST.get().pause), value, outbox)

    def run_for(self, host: Host, value: Any, at_end: Callable[[T], object] | None) -> T:
        outer = HOST.set(host)
        try:
            return Run(self, self.legs).whole(value, at_end)  # type: ignore[no-any-return]
        finally:
            HOST.reset(outer)

    def send_to(self, step: str | None, value: Any = None) -> T:
        """Run from a step, or with None from the first, and return the outcome. It does not count as a run."""
        steps = list(self.steps.values())
        legs = self.legs if step is None else legs_of(steps[steps.index(self.step(step)) :])
        return Run(self, legs).through(value)  # type: ignore[no-any-return]

    @cached_property
    def legs(self) -> list[Leg]:
        return legs_of(list(self.steps.values()))

    # Finding and watching

    @classmethod
    def named(cls, name: str) -> "Flow[Any]":
        """Return the flow that was last given this name, as long as it is in use."""
        if not (flow := cls._alive.get(name)):
            raise FlowError(unknown("flow", name, list(cls._alive)))
        return flow

    def step(self, name: str) -> Step:
        if name not in self.steps:
            raise FlowError(f"in {self.name}: {unknown('step', name, self.steps)}")
        return self.steps[name]

    def ancestors(self) -> Iterator["Flow[Any]"]:
        flow = self.parent
        while flow:
            yield flow
            flow = flow.parent

    def on(self, moment: Moment, listener: Listener) -> Self:
        """Have `listener(flow, step)` called. At the start and at success, the step is None."""
        if moment not in get_args(Moment):
            raise FlowError(unknown("moment", moment, get_args(Moment)))
        self._listeners.setdefault(moment, []).append(listener)
        return self

    def notify(self, moment: Moment, step: Step | None) -> None:
        for listener in self._listeners.get(moment, ()):
            listener(self, step)

    def statistics(self) -> FlowStatistics:
        return statistics_of(self)

    # Saving

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the steps and their counts: as JSON if the name ends in `.json`, and otherwise as YAML."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Flow[Any]":
        """Read a saved flow. That imports the modules that it names."""
        return saving.load(cls, path)

    def __repr__(self) -> str:
        return f"<Flow {self.name}: {', '.join(self.steps)}>"


def _name_of(function: object) -> str:
    name = function.name if isinstance(function, Flow) else getattr(function, "__name__", type(function).__name__)
    return name.strip("<>")
