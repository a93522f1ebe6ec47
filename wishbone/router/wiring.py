"""Turns the routing table into queues."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

from wishbone.actor.config import Stage
from wishbone.actor.errors import ArgumentError, unknown
from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Input, Output, Port, PortGroup
from wishbone.actor.queue import Overflow, Queue
from wishbone.config.blueprint import Blueprint, Ends, RouteEntry
from wishbone.config.problems import Place, Problem

P = TypeVar("P", bound=Port)

RESERVED = ("_success", "_failed", "_logs", "_metrics")


class Route(NamedTuple):
    source: Output
    queue: Queue


class Wiring:
    def __init__(
        self,
        modules: dict[str, Module],
        classes: dict[str, type[Module] | None],
        problems: list[Problem],
        stage: Stage,
        absent: Collection[str],
    ) -> None:
        """`absent` names the modules that other hosts run."""
        self._stage, self._absent = stage, absent
        self._wired: set[Ends] = set()
        self.routes: list[Route] = []
        self._modules = modules
        self._classes = classes
        self._problems = problems

    def wire(self, blueprint: Blueprint) -> None:
        for index, entry in enumerate(blueprint.routingtable):
            if entry:
                self._wire_route(entry, blueprint.root.at("routingtable", index))
        for name, module in self._modules.items():
            self._check_module(module, blueprint.root.at("modules", name))

    def connect(self, source: Output, target: Input, size: int | None = None, overflow: Overflow = "block") -> None:
        # Nothing may wait for its own logs and metrics.
        overflow = "drop" if source.is_telemetry else overflow
        queue = Queue(str(source), target, size or source.module.stage.queue_size, overflow)
        queue.senders.append(source.module.actor)
        source.queues.append(queue)
        target.queues.append(queue)
        self.routes.append(Route(source, queue))

    def remove(self, unwanted: set[Module]) -> None:
        """Take out modules that no other sends to."""
        for module in unwanted:
            del self._modules[module.name]
        for source, queue in self.routes:
            if source.module in unwanted:
                queue.port.queues.remove(queue)
        self.routes = [route for route in self.routes if route.source.module not in unwanted]

    def _wire_route(self, entry: RouteEntry, place: Place) -> None:
        if not (ends := entry.ends()):
            self._problems.append(
                Problem(place, f"write a route as 'module.queue -> module.queue', not {entry.route!r}")
            )
            return
        if ends in self._wired:
            self._problems.append(Problem(place, "{}.{} is already routed to {}.{}".format(*ends)))
        self._wired.add(ends)
        if entry.claim_after and not entry.via:
            self._problems.append(Problem(place.at("claim_after"), "claim_after needs via"))
        has_source, has_target = ends.source not in self._absent, ends.target not in self._absent
        source = self._port(ends.source, ends.source_queue, Output, place) if has_source else None
        target = self._port(ends.target, ends.target_queue, Input, place) if has_target else None
        if entry.via:
            self._wire_over_broker(entry, ends, source, target, place)
        elif source and target:
            self.connect(source, target, entry.size, entry.overflow)
        # Each host has system modules of its own.
        elif has_source != has_target and not ends.target.startswith("_"):
            here, there = (ends.source, ends.target) if has_source else (ends.target, ends.source)
            advice = f"give it a via, or run {there} with {here}"
            self._problems.append(Problem(place, f"--only cuts the route {ends}; {advice}"))

    def _wire_over_broker(
        self, entry: RouteEntry, ends: Ends, source: Output | None, target: Input | None, place: Place
    ) -> None:
        from wishbone.router.bridges import bridge

        if not (source or target):
            return
        try:
            sender, receiver = bridge(entry, ends, self._stage, is_internal=bool(source and target))
        except ArgumentError as error:
            self._problems.append(Problem(place.at("via"), str(error)))
            return
        # The route's own size is that of its part in the broker.
        size = min(self._stage.queue_size, sender.link.size)
        if source:
            self._modules[sender.name] = sender
            self.connect(source, sender.inbox, size, entry.overflow)
        if target:
            self._modules[receiver.name] = receiver
            self.connect(receiver.outbox, target, size)

    def _port(self, module_name: str, name: str, kind: type[P], place: Place) -> P | None:
        if module_name not in self._classes:
            own = [known for known in self._classes if module_name.startswith("_") or not known.startswith("_")]
            self._problems.append(Problem(place, unknown("module", module_name, own)))
            return None
        module_class, module = self._classes[module_name], self._modules.get(module_name)
        if module_class and (mistake := check_port(module_class, module_name, name, kind)):
            self._problems.append(Problem(place, mistake))
            return None
        return module.port(name, kind) if module else None

    def _check_module(self, module: Module, place: Place) -> None:
        inputs = [name for name, port in module.ports.items() if isinstance(port, Input)]
        for name in module.config.functions.keys() - inputs:
            self._problems.append(Problem(place.at("functions", name), unknown("incoming queue", name, inputs)))
        try:
            module.check_routes()
        except ArgumentError as error:
            self._problems += place.at("arguments").problems([error])


def check_port(module_class: type[Module], module_name: str, name: str, kind: type[Port]) -> str | None:
    """Say what is wrong with one end of a route, if anything."""
    declared = declared_ports(module_class).values()
    fixed = {port.name: port for port in declared if isinstance(port, Port)}
    if name in fixed and not isinstance(fixed[name], kind):
        side = "reads it, so it belongs to the right" if kind is Output else "writes it, so it belongs to the left"
        return f"{module_name}.{name}: the module {side} of the arrow"
    takes_any = any(isinstance(group, PortGroup) and group.kind is kind for group in declared)
    if name in fixed or (takes_any and not (kind is Output and name.startswith("_"))):
        return None
    known = [other for other, port in fixed.items() if isinstance(port, kind) and other != "_undecoded"]
    return f"{module_name}: {unknown('queue', name, known)}"
