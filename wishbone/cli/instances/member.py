"""The process of one instance."""

import signal
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import gevent
from gevent.event import Event as Signal

from wishbone.actor.books import Totals
from wishbone.actor.errors import WishboneError
from wishbone.cli.daemon import leave_terminal
from wishbone.cli.instances.processes import HELD_SIGNALS, Channel
from wishbone.cli.run import Run
from wishbone.cli.running import allow_many_descriptors
from wishbone.cli.views import views_of


def serve(channel: Channel, build: Callable[[], Run], *, in_background: bool) -> NoReturn:
    """Run under a supervisor, which says when to start and stop, and speaks for us."""
    messages = iter(channel)
    # A terminal sends these to each process of a group; the supervisor passes them on.
    for number in signal.SIGINT, signal.SIGHUP:
        gevent.signal_handler(number, lambda: None)
    terminated = Signal()
    gevent.signal_handler(signal.SIGTERM, terminated.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, HELD_SIGNALS)
    try:
        try:
            run = build()
        finally:
            # If the files are wrong, the supervisor says so and leaves.
            _, facts = next(messages, None) or sys.exit()
        instance = run.router.stage.instance
        instance.crashed_since, instance.is_restarted = facts
        terminated.rawlink(lambda _: run.router.stopping.set())
        _Member(run, channel).serve(messages, in_background=in_background)
    except WishboneError as error:
        channel.send("refused", str(error))
    sys.exit()


class _Member:
    def __init__(self, run: Run, channel: Channel) -> None:
        self._run, self._router, self._channel = run, run.router, channel
        self._all_have_read = Signal()
        self._router.stage.reload = lambda: channel.send("reload")
        self._router.on_reload = partial(self._reload, self._router.on_reload)
        self._router.wait_for_siblings = self._wait_for_siblings

    def serve(self, messages: Iterator[tuple[str, tuple[Any, ...]]], *, in_background: bool) -> None:
        run, router = self._run, self._router
        allow_many_descriptors()
        with views_of(run, None, dict):
            run.start()
            router.flush_logs()
            if in_background:
                leave_terminal()
            self._channel.send("started")
            gevent.spawn(self._obey, messages)
            outcome = run.wait()
        self._show()
        self._channel.send("ended", outcome._replace(report=outcome.report._replace(books=Totals(router.books))))

    def _obey(self, messages: Iterator[tuple[str, tuple[Any, ...]]]) -> None:
        router = self._router
        orders: dict[str, Callable[[], object]] = {
            "stop": router.stopping.set,
            "give up": router.deadline.set,
            "reload": router.ask_to_reload,
            "show": self._show,
            "all have read": self._all_have_read.set,
        }
        for name, _ in messages:
            orders[name]()
        router.abort("the supervisor is gone")

    def _reload(self, reload: Callable[[], None]) -> None:
        before = self._router.blueprint
        reload()
        if self._router.blueprint is not before:
            self._channel.send("reloaded", self._router.blueprint.fingerprint())

    def _show(self) -> None:
        self._channel.send("shown", self._run.picture(), self._run.tables())

    def _wait_for_siblings(self) -> None:
        self._channel.send("has read")
        self._all_have_read.wait()
