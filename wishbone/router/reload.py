"""Changes a running router to another blueprint, in place. Unchanged modules run on."""

from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING

from gevent.event import Event as Signal
from msgspec.structs import replace

from wishbone.actor.errors import WishboneError, describe
from wishbone.actor.log import ERROR
from wishbone.actor.module import Module
from wishbone.actor.queue import Queue
from wishbone.config.blueprint import Blueprint
from wishbone.config.components import forget_files
from wishbone.router.builder import Builder
from wishbone.router.plan import Plan, plan_of
from wishbone.router.retiring import Retirement, fail_orphan
from wishbone.router.rewiring import rewire
from wishbone.router.versions import Versions
from wishbone.router.wiring import Route

if TYPE_CHECKING:
    from wishbone.router.router import Router


class Reloader:
    """Make it before the router starts, while its local code is still as it was loaded."""

    def __init__(self, router: "Router", load: Callable[[], Blueprint]) -> None:
        self._router = router
        self._load = load
        self._versions = Versions(router.blueprint)
        # With those of a blueprint that was refused, since mending one is a reason to try again.
        self.code_files = set(self._versions.code_files)
        self._orphans: list[Queue] = []

    def reload(self) -> None:
        router = self._router
        try:
            forget_files()
            blueprint = self._load()
            versions = Versions(blueprint)
            self.code_files |= versions.code_files
            plan = self._plan(blueprint, Builder(blueprint, router.stage.secrets))
        except Exception as error:
            self._refuse(error)
            return
        before = {name: version for name, version in self._versions.by_module.items() if name in router.modules}
        after = {name: version for name, version in versions.by_module.items() if name in plan.modules}
        kept = {name: module for name, module in router.modules.items() if before.get(name) == after.get(name)}
        rerouted = _rerouted(router.routes, plan.routes)
        if before == after and not rerouted:
            router.log.info("Nothing has changed, so there is nothing to reload.")
        elif self._change(plan, kept, rerouted):
            self._versions = versions
            names = {
                "added": after.keys() - before.keys(),
                "changed": (after.keys() & before.keys()) - kept.keys(),
                "removed": before.keys() - after.keys(),
            }
            news = [f"{what} {', '.join(sorted(which))}" for what, which in names.items() if which]
            router.log.notice(f"Reloaded: {'; '.join(news) or 'changed routes'}.")

    def _plan(self, blueprint: Blueprint, builder: Builder) -> Plan:
        stage = replace(self._router.stage, templates=builder.templates)
        return plan_of(blueprint, builder, stage, self._router.make_system, self._router.only)

    def _refuse(self, error: Exception) -> None:
        reason = self._router.stage.secrets.hide(describe(error))
        # Every time, since whoever asked again is waiting for the answer.
        self._router.log.write(ERROR, f"Cannot reload, so the pipeline stays as it is: {reason}")

    def _change(self, plan: Plan, kept: dict[str, Module], rerouted: set[str]) -> bool:
        router, old = self._router, self._router.plan
        touched = {module for name, module in router.modules.items() if name not in kept or name in rerouted}
        leading_there = {
            module for module in router.graph.order if touched.intersection(router.graph.downstream(module))
        }
        held = [module for module in router.inputs if module.name in kept and module in leading_there]
        over = Signal()
        for module in held:
            module.held_until = over
        try:
            self._retire(kept, leading_there, plan)
            try:
                self._install(plan, kept)
            except WishboneError as error:
                self._refuse(error)
                self._go_back(old, kept)
                return False
            return True
        finally:
            for module in held:
                module.held_until = None
            over.set()
            while self._orphans:
                fail_orphan(self._orphans.pop(), router.store)

    def _retire(self, kept: dict[str, Module], leading_there: set[Module], plan: Plan) -> None:
        """Events that are under way finish by the old routes, and then the modules that are not kept stop."""
        router = self._router
        leaving = [module for module in router.graph.order if module.name not in kept]
        # An input's successor would read again whatever of its events has not settled.
        settling = router.graph.downstream(*(one for one in leaving if one.reads_again))
        if router.blueprint.route_ends():
            from wishbone.router.broker_drain import empty_dropped_routes

            empty_dropped_routes(router, plan)
        with closing(self._retirement()) as retirement:
            retirement.end_runs([router.runs.pop(module) for module in list(router.runs) if module in leaving])
            for module in router.graph.order:
                leaves = module.name not in kept
                if module in leading_there or module in settling:
                    is_removed = module.name not in plan.modules
                    retirement.work_off(module, flushes=leaves or module in settling, is_last_chance=is_removed)
                if leaves:
                    retirement.halt(module)
            retirement.stop(leaving, [queue for module in settling for queue in module.incoming_queues()])
        router.started = [module for module in router.started if module.name in kept]

    def _retirement(self) -> Retirement:
        router = self._router
        return Retirement(router.store, router.drain_timeout, router.deadline, router.log.error)

    def _install(self, plan: Plan, kept: dict[str, Module]) -> None:
        router = self._router
        router.store.read_saved(plan.modules.keys() - kept.keys())
        queues = [queue for module in router.modules.values() for queue in module.incoming_queues()]
        plan, graph, self._orphans = rewire(plan, kept, queues + self._orphans)
        router.adopt(plan, graph)
        router.store.follow(plan.modules, plan.blueprint.fingerprint())
        router.start_modules([module for module in graph.order if module.name not in kept])

    def _go_back(self, old: Plan, kept: dict[str, Module]) -> None:
        """Make the retired modules again, from the code that they had."""
        router = self._router
        with closing(self._retirement()) as retirement:
            retirement.stop([module for module in router.started if module.name not in kept], [])
        router.started = [module for module in router.started if module.name in kept]
        try:
            builder = Builder(old.blueprint, router.stage.secrets, old.builder.found)
            self._install(self._plan(old.blueprint, builder), kept)
        except WishboneError as error:
            router.abort(f"the old pipeline cannot start again: {error}")


def _rerouted(before: list[Route], after: list[Route]) -> set[str]:
    """Return the names of the modules at either end of a route that differs."""
    old, new = _by_source(before), _by_source(after)
    differing = [name for name in old.keys() | new.keys() if old.get(name) != new.get(name)]
    ends = {end for name in differing for end, *_ in set(old.get(name, ())) ^ set(new.get(name, ()))}
    return {name for name in (*differing, *ends) if not name.startswith("_")} or set(differing)


def _by_source(routes: list[Route]) -> dict[str, list[tuple[str, str, int, str]]]:
    found: dict[str, list[tuple[str, str, int, str]]] = {}
    for source, queue in routes:
        found.setdefault(source.module.name, []).append(
            (queue.port.module.name, queue.name, queue.capacity, queue.overflow)
        )
    return found
