"""A router as the work of this process: how it is started, reloaded and looked at, and how it ended."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from gevent.pool import Group

from wishbone.cli.profile import Profile
from wishbone.cli.watching import Watcher
from wishbone.config.blueprint import Blueprint
from wishbone.live.subject import Subject
from wishbone.router.reload import Reloader
from wishbone.router.router import Report, Router

if TYPE_CHECKING:
    from wishbone.live.picture import Picture
    from wishbone.live.tables import Tables


class Outcome(NamedTuple):
    report: Report
    # By route, how many events are left in it.
    left: dict[str, int]
    has_kept_failed: bool
    # Lines to print before all else.
    remarks: list[str]


class Runnable(Subject, Protocol):
    """A `Run`, or the supervisor of several."""

    router: Router

    def start(self) -> None: ...

    def ask_to_stop(self) -> None: ...

    def ask_to_reload(self) -> None: ...

    def wait(self) -> Outcome: ...


class Run:
    """`load` reads the blueprint again, for a reload."""

    def __init__(
        self,
        router: Router,
        load: Callable[[], Blueprint] | None = None,
        watcher: Watcher | None = None,
        *,
        profiles: bool = False,
    ) -> None:
        self.router = router
        self._reloader = Reloader(router, load or (lambda: router.blueprint))
        router.on_reload = self._reloader.reload
        self._watcher = watcher
        self._watching = Group()
        self._profile = Profile() if profiles else None

    def start(self) -> None:
        self.router.start()
        if self._watcher:
            self._watching.spawn(self._watcher.run, lambda: self._reloader.code_files, self.ask_to_reload)

    def ask_to_stop(self) -> None:
        self.router.ask_to_stop()

    def ask_to_reload(self) -> None:
        self.router.ask_to_reload()

    def wait(self) -> Outcome:
        router, report = self.router, self.router.wait()
        self._watching.kill()
        routed_logs = {queue for source, queue in router.routes if source.is_telemetry}
        queues = [queue for module in router.modules.values() for queue in module.incoming_queues()]
        left = {queue.name: queue.length + queue.on_disk for queue in queues if queue not in routed_logs}
        remarks = self._profile.table(router).splitlines() if self._profile else []
        return Outcome(report, left, router.store.has_kept_failed, remarks)

    # The views are imported when they are used, so that a run without them starts sooner.

    @property
    def is_running(self) -> bool:
        return self.router.is_running

    def picture(self) -> "Picture":
        from wishbone.live.picture import picture_of

        return picture_of(self.router)

    def tables(self) -> "Tables":
        from wishbone.live.tables import tables_of

        return tables_of(self.router)

    def tap(self, queue: str, rate: float, whole: bool) -> Iterator[dict[str, Any]]:
        from wishbone.live.tap import tap

        return tap(self.router, queue, rate, whole)
