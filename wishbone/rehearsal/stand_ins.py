"""Modules that have another one's queues, and none of its effects."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Output
from wishbone.config.blueprint import Blueprint, ModuleEntry
from wishbone.config.components import ComponentError, find
from wishbone.config.problems import Problem
from wishbone.config.signature import signature_of
from wishbone.module.input.base import InputModule
from wishbone.module.output.base import OutputModule


class Source(InputModule):
    def run(self) -> None:
        """Events are put in from outside."""


class Sink(OutputModule):
    def __init__(self, actor_config: ActorConfig, **common: Any) -> None:
        super().__init__(actor_config, **common)
        # Each is given the events, with what would be sent as their data.
        self.observers: list[Callable[[Batch], object]] = []

    def consume_batch(self, batch: Batch) -> None:
        sent = batch.set_each("data", self.values(batch)).healthy()
        for observe in self.observers:
            observe(sent)


class Passage(Module):
    def consume_batch(self, batch: Batch) -> None:
        if isinstance(outbox := self.ports.get("outbox"), Output):
            outbox.send_batch(batch)


def touches_the_world(_name: str, module_class: type[Module]) -> bool:
    return issubclass(module_class, InputModule) or module_class.delivers or module_class.reaches_outside


def on_one_host(blueprint: Blueprint) -> Blueprint:
    """Leave out the brokers of routes and of states, and so the need for their variables."""
    return replace(
        blueprint,
        modules={name: entry and replace(entry, state=None) for name, entry in blueprint.modules.items()},
        routingtable=[entry and replace(entry, via=None, claim_after=None) for entry in blueprint.routingtable],
        problems=[one for one in blueprint.problems if not is_unset_broker(one)],
    )


def is_unset_broker(problem: Problem) -> bool:
    return problem.is_unset and problem.place.keys[::2] in (("modules", "state"), ("routingtable", "via"))


def with_stand_ins(blueprint: Blueprint, is_replaced: Callable[[str, type[Module]], bool]) -> Blueprint:
    """Variables that only the replaced modules need may be unset."""
    modules, problems = dict(blueprint.modules), blueprint.problems
    for name, entry in blueprint.modules.items():
        with suppress(ComponentError):
            found = entry and find(entry.module, "wishbone.module", blueprint.folder)
            if entry and isinstance(found, type) and issubclass(found, Module) and is_replaced(name, found):
                unset = [
                    one for one in problems if one.is_unset and one.place.keys[:3] == ("modules", name, "arguments")
                ]
                problems = [one for one in problems if one not in unset]
                modules[name] = _stand_in(entry, found, {one.place.keys[3] for one in unset})
    return replace(blueprint, modules=modules, problems=problems)


def _stand_in(entry: ModuleEntry, original: Any, unset: set[Any]) -> ModuleEntry:
    base = Source if issubclass(original, InputModule) else Sink if original.delivers else Passage
    traits = {name: getattr(original, name) for name in ("is_serving", "may_lose")}
    stand_in = type(
        entry.module if isinstance(entry.module, str) else original.__name__, (base,), declared_ports(original) | traits
    )
    common, own = signature_of(base, 1).parameters, signature_of(original, 1).parameters
    defaults = {name: own[name].default for name in ("selection", "destination") if name in own and name in common}
    arguments = {
        name: value for name, value in entry.arguments.items() if name in common and name in own and name not in unset
    }
    return replace(entry, module=stand_in, arguments=defaults | arguments, protocol=None)
