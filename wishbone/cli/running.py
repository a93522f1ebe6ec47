"""Runs a router in the foreground: signals, the display, and the last words."""

import os
import signal
import sys
from contextlib import ExitStack, suppress

import click
import gevent

from wishbone.router.router import Report, Router

# A read that is over sooner needs no progress bar.
_PROGRESS_AFTER = 0.5


def run_in_foreground(router: Router, *, shows_queues: bool, interval: float) -> Report:
    for number in signal.SIGINT, signal.SIGTERM:
        gevent.signal_handler(number, router.ask_to_stop)
    router.start()
    router.log.info(f"Instance started in foreground with pid {os.getpid()}")
    with ExitStack() as displays:
        if shows_queues:
            _display(displays, router, interval)
        elif sys.stderr.isatty():
            displays.callback(gevent.spawn_later(_PROGRESS_AFTER, _display, displays, router, None).kill)
        report = router.wait()
    with suppress(OSError):
        click.echo("\n".join(_last_words(router, report)), err=True)
    return report


def _display(displays: ExitStack, router: Router, table_interval: float | None) -> None:
    if table_interval or any(module.progress() for module in router.inputs):
        from wishbone.cli.display import Display

        displays.enter_context(Display(router, table_interval))


def _last_words(router: Router, report: Report) -> list[str]:
    lines = [f"Error: {report.fault}"] if report.fault else []
    if report.books.waiting:
        lines.append(f"{report.books.waiting:,} events were left undelivered.")
        lines += [
            f"  {queue.length:,} in {queue.name}"
            for source, queue in router.routes
            if queue.length and not source.is_telemetry
        ]
    return [*lines, f"Events: {report.books}."]
