"""The order of modules along their routes, and the routes that close loops."""

from collections import defaultdict

from wishbone.actor.module import Module
from wishbone.module.input.base import InputModule
from wishbone.router.wiring import Route


class Graph:
    """Without the routes that close loops, waiting only ever points downstream."""

    def __init__(self, modules: list[Module], routes: list[Route]) -> None:
        self._leaving: dict[Module, list[Route]] = defaultdict(list)
        for route in routes:
            if not route.source.is_telemetry:
                self._leaving[route.source.module].append(route)
        inputs = [module for module in modules if isinstance(module, InputModule)]
        self.order, closing = self._search([*inputs, *modules])
        self.carrying_telemetry = self.downstream(
            *(queue.port.module for source, queue in routes if source.is_telemetry)
        )
        self.upstream: dict[Module, set[Module]] = {module: set() for module in modules}
        for leaving in self._leaving.values():
            for source, queue in set(leaving) - closing:
                self.upstream[queue.port.module].add(source.module)
        reach = {module: set(self.downstream(module)) for module in inputs} if closing else {}
        for source, queue in closing:
            queue.close_loop([module.actor for module in inputs if source.module in reach[module]])

    def downstream(self, *modules: Module) -> list[Module]:
        """Return modules and all that their events can reach, in route order."""
        return self._search(list(modules))[0]

    def _search(self, roots: list[Module]) -> tuple[list[Module], set[Route]]:
        """Search depth first, without recursion, since a pipeline may be long."""
        finished: dict[Module, None] = {}
        closing = set()
        for root in roots:
            path = {} if root in finished else {root: iter(self._leaving[root])}
            while path:
                module = next(reversed(path))
                route = next(path[module], None)
                if route is None:
                    finished[module] = None
                    del path[module]
                elif (target := route.queue.port.module) in path:
                    closing.add(route)
                elif target not in finished:
                    path[target] = iter(self._leaving[target])
        return list(reversed(finished)), closing
