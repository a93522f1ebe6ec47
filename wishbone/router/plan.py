"""A blueprint's modules, made, wired and checked, but not started."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from wishbone.actor.config import Stage
from wishbone.actor.errors import unknown
from wishbone.actor.module import Module
from wishbone.config.blueprint import Blueprint
from wishbone.config.problems import ConfigError, Problem
from wishbone.module.input.base import InputModule
from wishbone.router.builder import Builder
from wishbone.router.system import wire_system
from wishbone.router.wiring import Route, Wiring

MakeSystem = Callable[[Stage], dict[str, Module]]


class Plan(NamedTuple):
    blueprint: Blueprint
    builder: Builder
    modules: dict[str, Module]
    routes: list[Route]


def plan_of(
    blueprint: Blueprint, builder: Builder, stage: Stage, make_system: MakeSystem, only: Collection[str]
) -> Plan:
    """Raise ConfigError with all of the blueprint's mistakes. With `only`, other modules are for other hosts."""
    absent = blueprint.modules.keys() - only if only else set()
    problems = builder.problems = [one for one in builder.problems if not _is_unset_elsewhere(one, blueprint, absent)]
    for name in set(only) - blueprint.modules.keys():
        raise ConfigError(
            [Problem(blueprint.root.at("modules"), f"--only: {unknown('module', name, blueprint.modules)}")]
        )
    builder.build_modules(stage, absent)
    system = make_system(stage)
    modules = builder.modules | system
    classes = builder.classes | {name: type(module) for name, module in system.items()}
    wiring = Wiring(modules, classes, problems, stage, absent)
    wiring.wire(blueprint)
    if only or stage.instance.count > 1 or any(entry and entry.via for entry in blueprint.routingtable):
        _lay_out(blueprint, modules, wiring, stage, problems, is_part=bool(only))
    if problems:
        raise ConfigError(problems)
    wire_system(modules, wiring)
    return Plan(blueprint, builder, modules, wiring.routes)


def _lay_out(
    blueprint: Blueprint,
    modules: dict[str, Module],
    wiring: Wiring,
    stage: Stage,
    problems: list[Problem],
    *,
    is_part: bool,
) -> None:
    from wishbone.router.layout import Layout, loops_over_brokers

    problems += loops_over_brokers(blueprint)
    layout = Layout(modules, wiring.routes)
    if is_part or stage.instance.count > 1:
        problems += layout.problems(blueprint, has_instances=stage.instance.count > 1)
    inputs = [module for module in modules.values() if isinstance(module, InputModule)]
    # Such a part, as one that collects the logs, is there for the events of other hosts.
    if is_part and all(module.is_internal for module in inputs):
        for module in inputs:
            module.is_finite = module.is_internal = False
    if stage.instance.number > 1:
        wiring.remove(set(modules.values()) - layout.replicated)


def _is_unset_elsewhere(problem: Problem, blueprint: Blueprint, absent: set[str]) -> bool:
    """A host needs no secrets but those of its own part."""
    match problem.place.keys:
        case "modules", name, *_:
            return problem.is_unset and name in absent
        case "routingtable", int(index), *_:
            entry = blueprint.routingtable[index] if index < len(blueprint.routingtable) else None
            ends = entry.ends() if entry else None
            return problem.is_unset and ends is not None and {ends.source, ends.target} <= absent
    return False
