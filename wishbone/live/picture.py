"""A router as plain data: its topology, and what is going on in it."""

import reprlib
from typing import Any, Literal

from msgspec import Struct

from wishbone.actor.module import Module
from wishbone.module.input.base import InputModule
from wishbone.router.router import Router
from wishbone.router.wiring import Route

_PREVIEW = reprlib.Repr()
_PREVIEW.maxstring, _PREVIEW.maxother, _PREVIEW.maxdict, _PREVIEW.maxlevel = 2000, 200, 12, 3
_LONGEST_PREVIEW = 300

# `slow` has a full queue and waits for nobody; `blocked` waits for room; `retrying` has a passing fault.
State = Literal["ok", "blocked", "slow", "retrying"]


class ModulePicture(Struct):
    name: str
    kind: str
    role: Literal["input", "step", "output"]
    state: State
    trouble: str
    failed: int


class RoutePicture(Struct):
    source: str
    source_queue: str
    target: str
    target_queue: str
    waiting: int
    capacity: int
    taken: int
    dropped: int

    @property
    def name(self) -> str:
        return f"{self.source}.{self.source_queue} -> {self.target}.{self.target_queue}"


class FailurePicture(Struct):
    time: float
    queue: str
    error: str
    data: str


class Picture(Struct):
    name: str
    time: float
    modules: list[ModulePicture]
    # Their names, along the routes.
    order: list[str]
    routes: list[RoutePicture]
    # The two modules of each route with `via`, if both run here.
    bridges: list[tuple[str, str]]
    books: dict[str, int]
    failures: list[FailurePicture]

    def verdict(self, before: "Picture | None") -> str:
        """Say what holds things up. A queue that is full at only one look is just busy."""
        was_slow = {module.name for module in before.modules if module.state == "slow"} if before else ()
        return " ".join(
            f"{module.name} is holding things up: {module.trouble}."
            for module in self.modules
            if module.state == "retrying" or (module.state == "slow" and module.name in was_slow)
        )


def picture_of(router: Router) -> Picture:
    """The system's own modules and routes are left out, unless the file routes them to its own."""
    routes = [route for route in router.routes if not route.queue.port.module.name.startswith("_")]
    sources = {route.source.module for route in routes}
    shown = {name: module for name, module in router.modules.items() if module in sources or not name.startswith("_")}
    books, hide = router.books, router.stage.secrets.hide
    totals = {
        name: getattr(books, name) for name in ("received", "created", "delivered", "dropped", "failed", "waiting")
    }
    return Picture(
        router.blueprint.name or router.blueprint.root.file or "wishbone",
        router.stage.clock.time(),
        [_of_module(module, _kind_of(router, module)) for module in shown.values()],
        [module.name for module in router.graph.order if module.name in shown],
        list(map(_of_route, routes)),
        _bridges_of(router),
        totals | {"dropped": books.dropped.total()},
        [
            FailurePicture(time, queue, error, hide(_PREVIEW.repr(data))[:_LONGEST_PREVIEW])
            for time, queue, error, data in reversed(books.recent_failures)
        ],
    )


def _bridges_of(router: Router) -> list[tuple[str, str]]:
    routes = [ends for entry in router.blueprint.routingtable if entry and entry.via and (ends := entry.ends())]
    return [(ends.sender, ends.receiver) for ends in routes if {ends.sender, ends.receiver} <= router.modules.keys()]


def _kind_of(router: Router, module: Module) -> str:
    entry = router.blueprint.modules.get(module.name)
    named: Any = entry.module if entry else type(module)
    return named.removeprefix("wishbone.module.") if isinstance(named, str) else getattr(named, "__name__", "flow")


def _of_module(module: Module, kind: str) -> ModulePicture:
    state: State = "ok"
    trouble = ""
    if module.consumer.is_stalled:
        state, trouble = "retrying", module.stage.secrets.hide(module.consumer.passing_fault)
    elif obstacles := module.actor.obstacles():
        state, trouble = "blocked", obstacles
    elif any(queue.length + queue.on_disk >= queue.capacity for queue in module.incoming_queues()):
        state, trouble = "slow", "its queue is full"
    role: Any = "input" if isinstance(module, InputModule) else "output" if module.delivers else "step"
    return ModulePicture(module.name, kind, role, state, trouble, module.stage.books.failed_at[module.name])


def _of_route(route: Route) -> RoutePicture:
    source, queue = route
    ends = source.module.name, source.name, queue.port.module.name, queue.port.name
    waiting = min(queue.length, queue.capacity) + queue.on_disk
    return RoutePicture(*ends, waiting, queue.capacity, queue.taken_total, queue.dropped_total)
