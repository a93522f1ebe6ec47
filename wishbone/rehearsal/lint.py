"""Checks a pipeline without its secrets, and finds what is allowed but probably not meant."""

from collections.abc import Iterator

from wishbone.actor.ports import Output
from wishbone.config.blueprint import Blueprint
from wishbone.config.problems import ConfigError, Problem
from wishbone.rehearsal.stand_ins import is_unset_broker, on_one_host, with_stand_ins
from wishbone.router.router import Router


def checked(blueprint: Blueprint) -> tuple[Router, list[Problem]]:
    """Return a router that must not be run, and the warnings; or raise ConfigError."""
    if brokers := list(filter(is_unset_broker, blueprint.problems)):
        blueprint = on_one_host(blueprint)
    unset = [one for one in blueprint.problems if one.is_unset and one.place.keys[:3:2] == ("modules", "arguments")]
    try:
        router = Router(blueprint)
    except ConfigError as error:
        if mistakes := [one for one in error.problems if not any(_may_follow(one, cause) for cause in unset)]:
            raise ConfigError(mistakes) from None
        router = Router(with_stand_ins(blueprint, lambda name, _: any(one.place.keys[1] == name for one in unset)))
    return router, sorted([*brokers, *unset, *_doubts(router)], key=lambda problem: problem.place.line)


def _may_follow(problem: Problem, cause: Problem) -> bool:
    """Whether it is about the value that lacks its variable, or about something that holds that value."""
    keys = problem.place.keys
    is_missing = problem.message.endswith("is missing")
    return len(keys) > 2 and cause.place.keys[: len(keys)] == keys and not is_missing


def _doubts(router: Router) -> Iterator[Problem]:
    blueprint = router.blueprint
    starts = [module for module in router.modules.values() if module in router.inputs or module.is_serving]
    reached = router.graph.downstream(
        *starts, *(queue.port.module for source, queue in router.routes if source.is_telemetry)
    )
    for name in blueprint.modules:
        module, place = router.modules[name], blueprint.root.at("modules", name)
        outputs = {port.name: port for port in module.ports.values() if isinstance(port, Output)}
        goes_on = any(port.is_routed and not port.name.startswith("_") for port in outputs.values())
        if module not in reached:
            yield Problem(place, f"no event can reach {name}")
        elif "outbox" in outputs and not goes_on and not module.delivers:
            yield Problem(place, f"{name}.outbox has no route, so its events are dropped")
        if module.may_lose:
            yield Problem(place, f"{name} can lose events: {module.may_lose}")
        if not module.config.keep_failed and not module.failed_port.is_routed:
            yield Problem(place, f"{name} can lose events: those that fail are neither kept nor routed")
    for index, entry in enumerate(blueprint.routingtable):
        if entry and entry.overflow == "drop":
            route = " ".join(entry.route.split())
            yield Problem(
                blueprint.root.at("routingtable", index), f"{route} can lose events: it drops them when it is full"
            )
