"""Gives a run the whole process: signals, the display, and the last words."""

import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import click
import gevent

from wishbone.cli.run import Outcome, Runnable
from wishbone.cli.views import views_of

# A read that is over sooner needs no progress bar.
_PROGRESS_AFTER = 0.5
_DESCRIPTORS = 10_000


def run_until_done(
    run: Runnable,
    table_interval: float | None = None,
    *,
    on_start: Callable[[], None] | None = None,
    graph_address: str | None = None,
    more_on_page: Callable[[], dict[str, Any]] = dict,
) -> int:
    """Return the exit status. With `on_start`, the router is in the background, and its last words go to the log."""
    router = run.router
    gevent.signal_handler(signal.SIGHUP, run.ask_to_reload)
    for number in signal.SIGINT, signal.SIGTERM:
        gevent.signal_handler(number, run.ask_to_stop)
    allow_many_descriptors()
    with views_of(run, graph_address, more_on_page), ExitStack() as displays:
        run.start()
        router.log.info(f"Instance started in {'background' if on_start else 'foreground'} with pid {os.getpid()}")
        if on_start:
            on_start()
        if table_interval:
            _display(displays, run, table_interval)
        elif sys.stderr.isatty():
            displays.callback(gevent.spawn_later(_PROGRESS_AFTER, _display, displays, run, None).kill)
        outcome = run.wait()
    lines, is_ok = _last_words(outcome), outcome.report.ok
    for line in lines if on_start or router.log_format == "json" else ():
        (router.log.notice if is_ok else router.log.error)(line)
    with suppress(OSError):
        if router.log_format == "text":
            click.echo("\n".join(lines), err=True)
    return 0 if is_ok else 1


def allow_many_descriptors() -> None:
    """A listener needs one for each client, and the usual soft limit is low."""
    with suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _DESCRIPTORS)), hard))


def _display(displays: ExitStack, run: Runnable, table_interval: float | None) -> None:
    if table_interval or run.tables().progress:
        from wishbone.cli.display import Display

        displays.enter_context(Display(run, table_interval))


def _last_words(outcome: Outcome) -> list[str]:
    report = outcome.report
    lines = outcome.remarks + ([f"Error: {report.fault}"] if report.fault else [])
    if report.books.waiting:
        saved = f"{report.journaled:,} are in the journal for the next start"
        lines.append(f"{report.books.waiting:,} events were left undelivered; {saved}.")
        lines += [f"  {count:,} in {route}" for route, count in outcome.left.items() if count]
    if report.books.failed and outcome.has_kept_failed:
        lines.append("`wishbone failed list` shows the events that failed.")
    return [*lines, f"Events: {report.books}."]
