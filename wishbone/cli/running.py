"""Runs a router as the whole process: signals, the display, and the last words."""

import os
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import click
import gevent

from wishbone.actor.errors import WishboneError
from wishbone.cli.profile import Profile
from wishbone.cli.views import views_of
from wishbone.config.components import forget_files
from wishbone.router.router import Report, Router

# A read that is over sooner needs no progress bar.
_PROGRESS_AFTER = 0.5
_DESCRIPTORS = 10_000


def run_until_done(
    build: Callable[[], Router],
    table_interval: float | None = None,
    *,
    profiles: bool = False,
    on_start: Callable[[], None] | None = None,
    graph_address: str | None = None,
    more_on_page: Callable[[], dict[str, Any]] = dict,
) -> Report:
    """With `on_start`, the router is in the background, and its last words go to the log."""
    routers = _Succession(build)
    for number in signal.SIGINT, signal.SIGTERM:
        gevent.signal_handler(number, routers.ask_to_stop)
    # A listener needs a descriptor for each client, and the usual soft limit is low.
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
    with views_of(lambda: routers.current, graph_address, more_on_page):
        for turn, router in enumerate(routers):
            profile = Profile() if profiles else None
            router.start()
            router.log.info(f"Instance started in {'background' if on_start else 'foreground'} with pid {os.getpid()}")
            if on_start and not turn:
                on_start()
            report = _wait(router, table_interval, profile, in_background=bool(on_start))
            if report.fault:
                break
    return report


class _Succession:
    """A router, and after each reload the next."""

    def __init__(self, build: Callable[[], Router]) -> None:
        self._build = build
        self.current = build()
        self._next: Router | None = self.current
        self._is_over = False

    def __iter__(self) -> Iterator[Router]:
        while self._next and not self._is_over:
            self.current, self._next = self._next, None
            self.current.on_reload = self._reload
            yield self.current

    def ask_to_stop(self) -> None:
        if self._is_over or not self.current.stopping.is_set():
            self.current.ask_to_stop()
        self._is_over = True

    def _reload(self) -> None:
        forget_files()
        try:
            self._next = self._build()
        except WishboneError as error:
            self.current.log.error(f"Cannot reload, so the pipeline stays as it is: {error}")
        else:
            self.current.log.info("Reloading.")
            self.current.stopping.set()


def _wait(router: Router, table_interval: float | None, profile: Profile | None, *, in_background: bool) -> Report:
    with ExitStack() as displays:
        if table_interval:
            _display(displays, router, table_interval)
        elif sys.stderr.isatty():
            displays.callback(gevent.spawn_later(_PROGRESS_AFTER, _display, displays, router, None).kill)
        report = router.wait()
    lines = [*(profile.table(router).splitlines() if profile else ()), *_last_words(router, report)]
    for line in lines if in_background or router.log_format == "json" else ():
        (router.log.notice if report.ok else router.log.error)(line)
    with suppress(OSError):
        if router.log_format == "text":
            click.echo("\n".join(lines), err=True)
    return report


def _display(displays: ExitStack, router: Router, table_interval: float | None) -> None:
    if table_interval or any(module.progress() for module in router.inputs):
        from wishbone.cli.display import Display

        displays.enter_context(Display(router, table_interval))


def _last_words(router: Router, report: Report) -> list[str]:
    lines = [f"Error: {report.fault}"] if report.fault else []
    if report.books.waiting:
        saved = f"{report.journaled:,} are in the journal for the next start"
        lines.append(f"{report.books.waiting:,} events were left undelivered; {saved}.")
        routed_logs = {queue for source, queue in router.routes if source.is_telemetry}
        queues = [
            queue
            for module in router.modules.values()
            for queue in module.incoming_queues()
            if queue not in routed_logs
        ]
        lines += [
            f"  {queue.length + queue.on_disk:,} in {queue.name}" for queue in queues if queue.length + queue.on_disk
        ]
    if report.books.failed and router.store.has_kept_failed:
        lines.append("`wishbone failed list` shows the events that failed.")
    return [*lines, f"Events: {report.books}."]
