"""A blueprint's modules, made, wired and checked, but not started."""

from collections.abc import Callable
from typing import NamedTuple

from wishbone.actor.config import Stage
from wishbone.actor.module import Module
from wishbone.config.blueprint import Blueprint
from wishbone.config.problems import ConfigError
from wishbone.router.builder import Builder
from wishbone.router.system import wire_system
from wishbone.router.wiring import Route, Wiring

MakeSystem = Callable[[Stage], dict[str, Module]]


class Plan(NamedTuple):
    blueprint: Blueprint
    builder: Builder
    modules: dict[str, Module]
    routes: list[Route]


def plan_of(blueprint: Blueprint, builder: Builder, stage: Stage, make_system: MakeSystem) -> Plan:
    """Raise ConfigError with all of the blueprint's mistakes."""
    builder.build_modules(stage)
    system = make_system(stage)
    modules = builder.modules | system
    classes = builder.classes | {name: type(module) for name, module in system.items()}
    wiring = Wiring(modules, classes, builder.problems)
    wiring.wire(blueprint)
    if builder.problems:
        raise ConfigError(builder.problems)
    wire_system(modules, wiring)
    return Plan(blueprint, builder, modules, wiring.routes)
