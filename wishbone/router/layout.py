"""Which modules run more than once, and whether they then give the answers that one would give."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Input
from wishbone.config.blueprint import Blueprint, Ends
from wishbone.config.components import ComponentError, find
from wishbone.config.problems import Problem
from wishbone.module.input.base import InputModule
from wishbone.module.stateful import StatefulModule
from wishbone.router.wiring import Route

T = TypeVar("T", bound=Hashable)


class Layout:
    """A module is replicated if events can reach it from an input that shares its work, or from the logs."""

    def __init__(self, modules: dict[str, Module], routes: list[Route]) -> None:
        self._modules, self._routes = modules, routes
        edges = [(source.module, queue.port.module) for source, queue in routes]
        inputs = [module for module in modules.values() if isinstance(module, InputModule) and module.divides_work_by]
        system = [module for name, module in modules.items() if name.startswith("_")]
        self.replicated = _reach([*inputs, *system], edges)
        self._with_split_sources = _reach([one for one in inputs if one.divides_work_by == "event"], edges)
        self._behind_brokers = _reach([one for one in inputs if one.is_route_end], edges)

    def problems(self, blueprint: Blueprint, *, has_instances: bool) -> Iterator[Problem]:
        replicas = "with --instances each process" if has_instances else "with --only each host"
        for name, module in self._modules.items():
            if module not in self.replicated or module.config.make_memory or not (entry := blueprint.modules.get(name)):
                continue
            place = blueprint.root.at("modules", name)
            if has_instances and (route := next(self._steering_in_first_alone(module), None)):
                yield Problem(place, f"{route.queue.name} would steer {name} in one instance alone; run only one")
            elif not entry.state and (need := self._need_of(module)):
                shared = "`state: redis://...` to share it, or " * isinstance(module, StatefulModule)
                yield Problem(
                    place,
                    f"{name} {need}, and {replicas} would see only some; "
                    f"give it {shared}`state: local` if that is what you want or only one will run",
                )

    def _steering_in_first_alone(self, module: Module) -> Iterator[Route]:
        return (route for route in self._steering(module) if route.source.module not in self.replicated)

    def _steering(self, module: Module) -> list[Route]:
        # All that can be steered in such a module is its keyed state.
        if isinstance(module, StatefulModule) and not module.snapshots.states:
            return []
        return [route for route in self._routes if route.queue.port.module is module and route.queue.port.steers]

    def _need_of(self, module: Module) -> str:
        if module.needs_to_see == "all" or module.snapshots.states or module.is_serving:
            return "remembers earlier events"
        if module.needs_to_see == "whole sources" and module in self._with_split_sources:
            return "needs all the events of a source"
        # A broker's input is steered by its own events, which stay in the process unless a route takes them out.
        senders = self._behind_brokers if isinstance(module, InputModule) and module.reads_again else self.replicated
        for source, queue in self._steering(module):
            if source.module in senders:
                return f"is steered by the events on {queue.port.name}"
        return ""


def loops_over_brokers(blueprint: Blueprint) -> Iterator[Problem]:
    """Both ends of such a loop could wait for each other for ever. One that leads to a steering queue cannot."""
    routes = {index: ends for index, entry in enumerate(blueprint.routingtable) if entry and (ends := entry.ends())}
    for index, entry in enumerate(blueprint.routingtable):
        if entry and entry.via and (ends := routes.get(index)) and _closes_loop(ends, routes.values()):
            waiting = [one for one in routes.values() if not _steers(blueprint, one)]
            if ends in waiting and _closes_loop(ends, waiting):
                yield Problem(blueprint.root.at("routingtable", index), f"{ends} is in a loop, so it cannot have via")


def _closes_loop(ends: Ends, routes: Iterable[Ends]) -> bool:
    return ends.source in _reach([ends.target], [(one.source, one.target) for one in routes])


def _steers(blueprint: Blueprint, ends: Ends) -> bool:
    with suppress(ComponentError):
        entry = blueprint.modules.get(ends.target)
        if entry and isinstance(kind := find(entry.module, "wishbone.module", blueprint.folder), type):
            ports = declared_ports(kind).values()
            return any(isinstance(port, Input) and port.name == ends.target_queue and port.steers for port in ports)
    return False


def _reach(roots: Sequence[T], edges: list[tuple[T, T]]) -> set[T]:
    targets = defaultdict(list)
    for source, target in edges:
        targets[source].append(target)
    reached, unvisited = set(roots), list(roots)
    while unvisited:
        new = set(targets[unvisited.pop()]) - reached
        reached |= new
        unvisited += new
    return reached
