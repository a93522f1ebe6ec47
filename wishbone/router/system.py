"""The modules that gather logs and metrics, and their default routes."""

from itertools import pairwise

from wishbone.actor.config import ActorConfig, Stage
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output
from wishbone.module.funnel import Funnel
from wishbone.router.logs import Format, Formatter, LevelFilter, Stderr
from wishbone.router.wiring import RESERVED, Wiring

# Logs and metrics come in bursts, and a small --queue-size must not cost them.
_SYSTEM_QUEUE_SIZE = 10_000
_LOG_CHAIN = (
    ("_logs", "outbox"),
    ("_logs_filter", "pass"),
    ("_logs_format", "outbox"),
    ("_logs_stdout", ""),
    ("_logs_syslog", ""),
)


def system_modules(stage: Stage, loglevel: int, style: Formatter, syslog: str | None) -> dict[str, Module]:
    """`syslog` is an address to log to instead of stderr; an empty one is this machine's."""
    modules = [
        Funnel(ActorConfig("_metrics", stage)),
        Funnel(ActorConfig("_logs", stage)),
        LevelFilter(ActorConfig("_logs_filter", stage), loglevel),
    ]
    if syslog is None:
        modules += [
            Format(ActorConfig("_logs_format", stage), style),
            Stderr(ActorConfig("_logs_stdout", stage), style),
        ]
    else:
        from wishbone.router.syslog import LogsToSyslog

        modules.append(LogsToSyslog(ActorConfig("_logs_syslog", stage), syslog))
    return {module.name: module for module in modules}


def wire_system(modules: dict[str, Module], wiring: Wiring) -> None:
    """Add the default routes wherever the file has none of its own."""
    for (source_name, port_name), (target_name, _) in pairwise(link for link in _LOG_CHAIN if link[0] in modules):
        source = modules[source_name].port(port_name, Output)
        if not source.is_routed:
            wiring.connect(source, modules[target_name].port("inbox", Input), _SYSTEM_QUEUE_SIZE)
    # Metrics that nobody reads are not made, so an idle router never wakes.
    gathered = ["_logs", "_metrics"] if modules["_metrics"].port("outbox", Output).is_routed else ["_logs"]
    for module in modules.values():
        for name in gathered:
            source = module.port(name, Output)
            if not source.is_routed:
                # A module named `logs` must not take the funnel's own `_logs`.
                queue = f"_{module.name}_" if f"_{module.name}" in RESERVED else f"_{module.name}"
                wiring.connect(source, modules[name].port(queue, Input), _SYSTEM_QUEUE_SIZE)
