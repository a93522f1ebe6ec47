"""Moves running modules, and the queues between them, onto the routes of a plan."""

from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Input, Output, PortGroup
from wishbone.actor.queue import Queue
from wishbone.router.graph import Graph
from wishbone.router.plan import Plan
from wishbone.router.wiring import Route


def rewire(plan: Plan, kept: dict[str, Module], queues: list[Queue]) -> tuple[Plan, Graph, list[Queue]]:
    """Return the plan with the kept modules in it, its graph, and the queues whose module is gone.

    A route that stays keeps its queue, and so its events and their order. Nothing here waits,
    so no module sees the routes half changed.
    """
    modules = plan.modules | kept
    for module in kept.values():
        module.actor.flush()
    for queue in queues:
        queue.detach()
    for name, module in modules.items():
        for port in module.ports.values():
            port.queues = []
        if name in kept:
            _copy_ports(plan.modules[name], module)
    unplaced = {queue.name: queue for queue in queues}
    routes = []
    for planned_source, planned in plan.routes:
        source = modules[planned_source.module.name].port(planned_source.name, Output)
        queue = unplaced.pop(planned.name, planned)
        queue.capacity, queue.overflow = planned.capacity, planned.overflow
        queue.attach(modules[planned.port.module.name].port(planned.port.name, Input), source.module.actor)
        source.queues.append(queue)
        routes.append(Route(source, queue))
    orphans = [queue for queue in unplaced.values() if not _place_leftover(queue, modules)]
    graph = Graph(list(modules.values()), routes)
    for module in kept.values():
        module.follow_routes()
    for module in modules.values():
        for queue in module.incoming_queues():
            if queue.length:
                module.actor.announce(queue)
            queue.review()
    return plan._replace(modules=modules, routes=routes), graph, orphans


def _copy_ports(planned: Module, module: Module) -> None:
    """Give a module the named queues of its twin, in their order. Those that it has stay the same objects."""
    module.ports = {name: module.ports.get(name) or port.bind(module) for name, port in planned.ports.items()}
    for attribute, declared in declared_ports(type(module)).items():
        if isinstance(declared, PortGroup):
            group = getattr(module, attribute)
            group.clear()
            group.update({name: module.ports[name] for name in getattr(planned, attribute)})


def _place_leftover(queue: Queue, modules: dict[str, Module]) -> bool:
    """Leave a queue without a route to its module, or to the successor. Return whether that is the end of it."""
    owner = queue.port.module
    # A batch in hand may yet be put back.
    if not (queue.length or queue.on_disk or owner.actor.is_busy):
        return True
    module = modules.get(owner.name)
    if module is owner:
        module.ports.setdefault(queue.port.name, queue.port)
    port = module.ports.get(queue.port.name) if module else None
    if isinstance(port, Input):
        queue.attach(port, None)
    return isinstance(port, Input)
