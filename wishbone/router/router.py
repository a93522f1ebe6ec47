"""A running pipeline."""

from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple, Self

import gevent
from gevent.event import AsyncResult
from gevent.event import Event as Signal

from wishbone.actor.books import Books, Totals
from wishbone.actor.clock import CURRENT_CLOCK, Clock, wait_for_any
from wishbone.actor.config import Stage
from wishbone.actor.errors import WishboneError, describe
from wishbone.actor.instance import SUPERVISOR, Instance
from wishbone.actor.log import DEBUG, NOTICE, Log
from wishbone.actor.module import Module
from wishbone.config.blueprint import Blueprint
from wishbone.module.input.base import InputModule
from wishbone.router.builder import Builder
from wishbone.router.closing import close
from wishbone.router.drain import flush
from wishbone.router.ending import Ending
from wishbone.router.feeds import Feed
from wishbone.router.graph import Graph
from wishbone.router.logs import LogFormat, formatter
from wishbone.router.metrics import Metrics
from wishbone.router.plan import Plan, plan_of
from wishbone.router.state_folder import state_folder
from wishbone.router.system import system_modules
from wishbone.state.store import DEFAULT_QUOTA, Store

# How long the last logs get to reach their outputs.
_LOG_GRACE = 0.5


class Report(NamedTuple):
    """How a run ended."""

    books: Totals
    # Whether it ended because its inputs did, rather than by being stopped.
    finished: bool
    fault: str | None
    # How many of the waiting events are in the journal, for the next run.
    journaled: int

    @property
    def ok(self) -> bool:
        return not (self.fault or self.books.waiting or (self.finished and self.books.failed))


class Router:
    """Builds a pipeline, raising ConfigError with all of its mistakes, and runs it once.

    `run` returns when the inputs have ended. Or use `start` and `stop`, or `with`.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        *,
        queue_size: int = 1000,
        drain_timeout: float = 30,
        frequency: float = 10,
        loglevel: int | None = None,
        trace: bool = False,
        identification: str = "wishbone",
        color: bool = False,
        log_format: LogFormat = "text",
        syslog: str | None = None,
        state_dir: str | None = None,
        from_start: bool = False,
        journal_quota: int = DEFAULT_QUOTA,
        failed_quota: int = DEFAULT_QUOTA,
        run_inputs: bool = True,
        clock: Clock | None = None,
        only: Collection[str] = (),
        instance: Instance | None = None,
    ) -> None:
        instance = instance or Instance()
        self.only = only
        builder = Builder(blueprint)
        loglevel = blueprint.loglevel if loglevel is None else loglevel
        self.log_format = log_format
        self.books = Books()
        self.stopping = Signal()
        # It is called between two stretches of waiting for the end, so the run cannot end meanwhile.
        self.on_reload: Callable[[], None] = lambda: self.log.warning("Only the wishbone command can reload.")
        # It returns when the inputs of the other instances have ended too.
        self.wait_for_siblings: Callable[[], object] = lambda: None
        self._ending = Ending(self, runs_inputs=run_inputs)
        folder = state_folder(blueprint, state_dir, only)
        self.store = Store(folder, blueprint.fingerprint(), journal_quota, failed_quota, instance)
        self.stage = Stage(
            clock=clock or Clock(),
            books=self.books,
            templates=builder.templates,
            secrets=builder.secrets,
            store=self.store,
            queue_size=queue_size,
            identification=identification,
            abort=self.abort,
            log_directly=self._log_directly,
            flush_downstream=self._flush_downstream,
            reload=self.ask_to_reload,
            is_stopping=self.stopping.is_set,
            is_ending=self._ending.is_near,
            traces=trace,
            pipeline=blueprint.pipeline,
            instance=instance,
        )
        self.make_system = partial(system_modules, loglevel=loglevel, style=formatter(log_format, color), syslog=syslog)
        plan = plan_of(blueprint, builder, self.stage, self.make_system, only)
        self.adopt(plan, Graph(list(plan.modules.values()), plan.routes))
        self.log = Log(self.modules["_logs"], "_router")
        self.drain_timeout = drain_timeout
        self._frequency = frequency
        self._loglevel = loglevel
        self._from_start = from_start
        self._runs_inputs = run_inputs
        self.started: list[Module] = []
        self._metrics: list[Metrics] = []
        self.runs: dict[InputModule, gevent.Greenlet[[], None]] = {}
        self._feeds: dict[str, Feed] = {}
        self._has_started = False
        self._fault: str | None = None
        self.deadline = Signal()
        self._report: AsyncResult[Report] | None = None

    def adopt(self, plan: Plan, graph: Graph) -> None:
        self.plan, self.graph = plan, graph
        self.blueprint, self.modules, self.routes = plan.blueprint, plan.modules, plan.routes
        self.inputs = [module for module in self.modules.values() if isinstance(module, InputModule)]

    @property
    def is_running(self) -> bool:
        return self._has_started and not self.stopping.is_set()

    @property
    def is_finite(self) -> bool:
        return self._runs_inputs and bool(self.inputs) and all(module.is_finite for module in self.inputs)

    def run(self) -> Report:
        self.start()
        return self.wait()

    def start(self) -> None:
        """Start every module, outputs first. If one cannot start, none is left running."""
        outer = CURRENT_CLOCK.set(self.stage.clock)
        try:
            self.open_store()
            self.start_modules(self.graph.order)
        except WishboneError:
            self._close(forget=False)
            raise
        finally:
            CURRENT_CLOCK.reset(outer)
        self._has_started = True

    def open_store(self) -> None:
        self.store.open(self.modules, self.log, from_start=self._from_start, is_finite=self.is_finite)

    def start_modules(self, modules: list[Module]) -> None:
        """Start modules, given in route order. None runs unless all can."""
        inputs = [module for module in self.inputs if module in modules]
        in_turn = [*(one for one in reversed(modules) if one not in inputs), *inputs]
        for module in in_turn:
            self._start_module(module)
        for module in in_turn:
            module.actor.start()
        for metrics in self._metrics:
            metrics.cancel()
        self._metrics = [Metrics(module, self._frequency) for module in self.started if module.metrics_port.is_routed]
        self.runs |= {module: module.actor.spawn(module.run) for module in inputs if self._runs_inputs}

    def _start_module(self, module: Module) -> None:
        try:
            module.snapshots.restore()
            if self._runs_inputs or module not in self.inputs:
                module.start()
        except Exception as error:
            raise WishboneError(self.stage.secrets.hide(f"{module.name} cannot start: {describe(error)}")) from error
        self.started.append(module)

    def send(self, queue: str, *payloads: Any) -> None:
        """Put events, or new ones with this data, into a queue such as `sort.inbox`; wait while it is full."""
        if self.stopping.is_set():
            raise WishboneError("the router is stopping")
        if not (feed := self._feeds.get(queue)):
            feed = self._feeds[queue] = Feed(self.modules, queue, self.stage)
        feed.give(payloads)
        if not feed.queue.has_room.is_set():
            wait_for_any(feed.queue.has_room, self.deadline)

    def ask_to_stop(self) -> None:
        """Begin to stop; asked again, give up draining. It never waits, so a signal handler may call it."""
        (self.deadline if self.stopping.is_set() else self.stopping).set()

    def ask_to_reload(self) -> None:
        """Have `on_reload` called soon, and once more if it is under way. It never waits."""
        self._ending.wants_reload.set()

    def abort(self, fault: str) -> None:
        self._fault = self._fault or self.stage.secrets.hide(fault)
        self.stopping.set()
        self.deadline.set()

    def stop(self) -> Report:
        """Stop the inputs, and drain for at most `drain_timeout`."""
        self.stopping.set()
        return self.wait()

    def wait(self) -> Report:
        """Return once the inputs have ended and the queues are empty, or the router was stopped."""
        if not self._has_started:
            return Report(self.books, False, "the router was not started", 0)
        if self._report is None:
            self._report = AsyncResult()
            gevent.spawn(self._finish).link(self._report)
        # Without a watcher of its own, gevent would take an input that waits for ever for a deadlock.
        with closing(gevent.get_hub().loop.async_()) as alive:
            alive.start(lambda: None)
            return self._report.get()  # type: ignore[return-value]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _log_directly(self, record: dict[str, Any]) -> None:
        # A supervisor has no other way to log.
        least_urgent = DEBUG if self.stage.instance.number == SUPERVISOR else NOTICE
        if record["level"] <= min(self._loglevel, least_urgent):
            with suppress(OSError, ValueError, WishboneError):
                sink = self.modules.get("_logs_syslog") or self.modules["_logs_stdout"]
                sink.write_now(record)  # type: ignore[attr-defined]

    def _flush_downstream(self, name: str) -> None:
        for module in self.graph.downstream(self.modules[name]):
            module.actor.call(module.flush)

    def _finish(self) -> Report:
        CURRENT_CLOCK.set(self.stage.clock)
        finished = self._ending.wait() and not self._fault
        self.stopping.set()
        self.deadline.set()
        self._pass_on_last_logs()
        journaled = self._close(forget=finished and self._runs_inputs)
        return Report(self.books, finished, self._fault, journaled)

    def _pass_on_last_logs(self) -> None:
        for metrics in self._metrics:
            metrics.cancel()
        for log in self.log, *(module.log for module in self.started):
            log.close_window()
        self.flush_logs()

    def flush_logs(self) -> None:
        with gevent.Timeout(_LOG_GRACE, False):
            flush(self.graph, self.graph.carrying_telemetry)

    def _close(self, *, forget: bool) -> int:
        self.log.is_routed = False
        for feed in self._feeds.values():
            feed.flush()
        started = [
            module for module in dict.fromkeys([*self.inputs[::-1], *self.graph.order]) if module in self.started
        ]
        if self._has_started:
            # After a reload that could not be undone, events may wait for a module that never started.
            for queue in (queue for one in self.graph.order if one not in started for queue in one.incoming_queues()):
                queue.save()
        return close(started, self.store, self.abort, forget=forget)
