"""A pipeline with stand-ins for all that touches the world, in simulated time."""

import time
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any, Self

import gevent
from msgspec.structs import replace

from wishbone.actor.batch import Batch
from wishbone.actor.errors import WishboneError, unknown
from wishbone.actor.event import Event
from wishbone.actor.manual_clock import ManualClock, settle
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Output, Port
from wishbone.actor.receipt import Receipt
from wishbone.config.blueprint import Blueprint
from wishbone.module.input.base import InputModule
from wishbone.rehearsal.stand_ins import Sink, on_one_host, touches_the_world, with_stand_ins
from wishbone.router.router import Router

# How long users' code may take, in real seconds.
_PATIENCE = 30


class Rehearsal:
    def __init__(self, blueprint: Blueprint, epoch: float | None = None) -> None:
        blueprint = with_stand_ins(on_one_host(blueprint), touches_the_world)
        blueprint.modules = {name: one and replace(one, keep_failed=False) for name, one in blueprint.modules.items()}
        self.clock = ManualClock() if epoch is None else ManualClock(epoch)
        self._state = TemporaryDirectory()
        try:
            self.router = Router(blueprint, clock=self.clock, state_dir=self._state.name, run_inputs=False, loglevel=0)
        except WishboneError:
            self._state.cleanup()
            raise
        self.ports = {str(port): port for module in self.router.modules.values() for port in module.ports.values()}
        self.sinks = {name: module for name, module in self.router.modules.items() if isinstance(module, Sink)}

    def __enter__(self) -> Self:
        self.router.start()
        self._settle()
        return self

    def __exit__(self, *_: object) -> None:
        with self._state:
            self.clock.run_out(self.router.stop, self.router.drain_timeout)

    def observe(self, name: str, observer: Callable[[Batch], object]) -> None:
        """Watch a queue, or what an output would send."""
        (self.sinks.get(name) or self._port(name)).observers.append(observer)

    def send(self, queue: str, fields: dict[str, Any]) -> None:
        """Send an event, given as values by path, to either end of a route."""
        port, event = self._port(queue), Event(None)
        for path, value in fields.items():
            event.set(path, value)
        others = {name: event.get(name) for path in fields if (name := str(parse_path(path)[0])) != "data"}
        if not isinstance(port, Output):
            self.router.send(queue, event)
        elif isinstance(port.module, InputModule):
            port.module.receive(port, Batch.of([event.data], Receipt(), others))
        else:
            with port.module.actor.turn:
                port.send(event)
        self._settle()

    def advance(self, seconds: float) -> None:
        self.clock.advance(seconds, self._settle)

    def _port(self, name: str) -> Port:
        if name not in self.ports:
            raise WishboneError(unknown("queue", name, [*self.ports, *self.sinks]))
        return self.ports[name]

    def _settle(self) -> None:
        """Wait also for code that is in a thread or really sleeps, but not for that which waits for our clock."""
        deadline, actors = time.monotonic() + _PATIENCE, [module.actor for module in self.router.modules.values()]
        settle()
        while sum(actor.is_working for actor in actors) > self.clock.sleepers:
            if time.monotonic() > deadline:
                raise WishboneError(f"a module was still at work after {_PATIENCE} s")
            gevent.sleep(0.001)
            settle()
