"""Runs a router as the whole process: signals, the display, and the last words."""

import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import click
import gevent

from wishbone.cli.profile import Profile
from wishbone.cli.views import views_of
from wishbone.cli.watching import Watcher
from wishbone.config.blueprint import Blueprint
from wishbone.router.reload import Reloader
from wishbone.router.router import Report, Router

# A read that is over sooner needs no progress bar.
_PROGRESS_AFTER = 0.5
_DESCRIPTORS = 10_000


def run_until_done(
    router: Router,
    table_interval: float | None = None,
    *,
    load: Callable[[], Blueprint] | None = None,
    watcher: Watcher | None = None,
    profiles: bool = False,
    on_start: Callable[[], None] | None = None,
    graph_address: str | None = None,
    more_on_page: Callable[[], dict[str, Any]] = dict,
) -> Report:
    """`load` reads the blueprint again, for a reload.

    With `on_start`, the router is in the background, and its last words go to the log.
    """
    reloader = Reloader(router, load or (lambda: router.blueprint))
    router.on_reload = reloader.reload
    gevent.signal_handler(signal.SIGHUP, router.ask_to_reload)
    for number in signal.SIGINT, signal.SIGTERM:
        gevent.signal_handler(number, router.ask_to_stop)
    # A listener needs a descriptor for each client, and the usual soft limit is low.
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))
    with views_of(router, graph_address, more_on_page), ExitStack() as watching:
        profile = Profile() if profiles else None
        router.start()
        router.log.info(f"Instance started in {'background' if on_start else 'foreground'} with pid {os.getpid()}")
        if watcher:
            watching.callback(gevent.spawn(watcher.run, lambda: reloader.code_files, router.ask_to_reload).kill)
        if on_start:
            on_start()
        return _wait(router, table_interval, profile, in_background=bool(on_start))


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
