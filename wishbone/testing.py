"""Helpers for testing modules, in simulated time."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Self

from wishbone.actor.config import ActorConfig
from wishbone.actor.event import Event
from wishbone.actor.manual_clock import ManualClock, settle
from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Inputs, Output
from wishbone.config.blueprint import Blueprint
from wishbone.config.components import find
from wishbone.module.process.function import Function
from wishbone.router.router import Report, Router

__all__ = ["Harness", "ManualClock", "settle"]


class Harness:
    """Runs one module, inside `with`, and collects what it sends.

    `queues` names further outgoing queues of a module that takes any name. The options are those that
    stand beside `module` in a bootstrap file. If an event fails and the test never looks at
    `_failed`, leaving the `with` raises its error.
    """

    def __init__(
        self,
        module: str | Callable[..., Any],
        arguments: dict[str, Any] | None = None,
        *,
        queues: tuple[str, ...] | list[str] = (),
        name: str = "module",
        **options: Any,
    ) -> None:
        component = find(module, "wishbone.module")
        declared = declared_ports(component if isinstance(component, type) else Function).values()
        outputs = [port.name for port in declared if isinstance(port, Output) and port.name != "_metrics"]
        blueprint = Blueprint()
        blueprint.add(name, component, arguments, **options)
        blueprint.add("collector", _Collector)
        for queue in [*outputs, *queues]:
            blueprint.route(f"{name}.{queue} -> collector.{queue}-events")
        self.clock = ManualClock()
        self.router = Router(blueprint, clock=self.clock)
        self.module = self.router.modules[name]
        self._has_seen_failures = False

    def __enter__(self) -> Self:
        self.router.start()
        settle()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        report = self.stop()
        if error_type is None and report.fault:
            raise AssertionError(report.fault)
        if error_type is None and not self._has_seen_failures and (failed := self.events("_failed")):
            raise AssertionError(f"{failed[0]} failed: {failed[0].errors[self.module.name][2]}")

    def send(self, *payloads: Any, queue: str = "inbox") -> None:
        """Send events, or new ones with this data, and let the module handle them."""
        self.router.send(f"{self.module.name}.{queue}", *payloads)
        settle()

    def advance(self, seconds: float) -> None:
        self.clock.advance(seconds)

    def events(self, queue: str = "outbox") -> list[Event]:
        """Return all that a queue has carried so far."""
        self._has_seen_failures |= queue == "_failed"
        collector = self.router.modules["collector"]
        assert isinstance(collector, _Collector)
        return list(collector.events[collector.ports[f"{queue}-events"].name])

    def data(self, queue: str = "outbox") -> list[Any]:
        return [event.data for event in self.events(queue)]

    def stop(self) -> Report:
        """Stop as a signal would. Leaving the `with` does it too."""
        return self.clock.run_out(self.router.stop, self.router.drain_timeout)


class _Collector(Module):
    sources = Inputs("Whatever the module sends.")

    delivers = True

    def __init__(self, actor_config: ActorConfig) -> None:
        super().__init__(actor_config)
        self.events: dict[str, list[Event]] = defaultdict(list)

    def handler_of(self, port: Any) -> Callable[[Event], object]:
        return self.events[port.name].append
