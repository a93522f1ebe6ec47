"""Keeps one instance running."""

import os
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gevent.event import Event as Signal

from wishbone.actor.backoff import delay_before
from wishbone.actor.log import ERROR
from wishbone.cli.instances.processes import Child, start_again
from wishbone.cli.run import Outcome
from wishbone.live.adding import add_pictures, of_the_dead
from wishbone.live.picture import Picture
from wishbone.live.tables import Tables

if TYPE_CHECKING:
    from wishbone.cli.instances.supervisor import Supervisor

# An instance that has lived so long has worked, and the pauses start short again.
_STEADY_SECONDS = 10
_LONGEST_PAUSE = 2
# A service is started again for ever, but a job or a start must end.
_MOST_DEATHS = 20


class Keeper:
    def __init__(self, supervisor: "Supervisor", number: int, child: Child) -> None:
        self._supervisor, self._number = supervisor, number
        self._child: Child | None = child
        self.has_started = Signal()
        # Of its latest process: whether it takes orders, its inputs have ended, and it left nothing to repair.
        self.is_up = self.has_read = self.is_clean = False
        # Of any of its processes.
        self.has_died = False
        # An instance that is starting may have read the files already.
        self._owes_reload = False
        # The fingerprint of the last reload that it has followed.
        self._version: str | None = None
        self.outcomes: list[Outcome] = []
        self.has_shown = Signal()
        self.has_shown.set()
        self.picture: Picture | None = None
        self.tables: Tables | None = None
        self.picture_of_the_dead: Picture | None = None

    def tell(self, order: str) -> None:
        if self._child and self.is_up:
            self._child.channel.send(order)

    def ask_to_show(self) -> None:
        # One question at a time, or an instance that hangs would let its channel fill and block us.
        if self._child and self.has_shown.is_set():
            self.has_shown.clear()
            self.tell("show")

    def kill_if_silent(self) -> None:
        if self._child and not self.has_shown.is_set():
            self._supervisor.fail(f"Instance {self._number} (pid {self._child.pid}) does not answer, and is killed")
            with suppress(ProcessLookupError):
                os.kill(self._child.pid, signal.SIGKILL)

    def ask_to_reload(self) -> None:
        self._owes_reload = not self.is_up
        self.tell("reload")

    def keep(self) -> None:
        supervisor, router, deaths, cause = self._supervisor, self._supervisor.router, 0, None
        while child := self._child or self._wake_if_outdated():
            began, name = time.monotonic(), f"Instance {self._number} (pid {child.pid})"
            if not (cause := self._follow(child, is_replacement=bool(cause))):
                continue
            deaths = 1 if time.monotonic() - began > _STEADY_SECONDS else deaths + 1
            is_service = self.has_started.is_set() and not router.is_finite
            if router.stopping.is_set() or (deaths >= _MOST_DEATHS and not is_service):
                supervisor.fail(f"{name} {cause}")
                return
            router.log.write(ERROR, f"{name} {cause}. It is started again.")
            if router.stopping.wait(min(delay_before(deaths), _LONGEST_PAUSE)) and router.deadline.is_set():
                return
            self._start_again()

    def _wake_if_outdated(self) -> Child | None:
        """An instance that has ended may have a share in what a reload brought."""
        if self._version == self._supervisor.version or self._supervisor.router.stopping.is_set():
            return None
        self.has_read = False
        self._start_again()
        return self._child

    def _start_again(self) -> None:
        folder = self._supervisor.router.store.folder
        assert folder
        self._bury()
        self._owes_reload, self._version = False, self._supervisor.version
        self._child = start_again(self._number, folder.path)

    def _follow(self, child: Child, *, is_replacement: bool) -> str | None:
        """Return, when the process has ended, why it must be started again, if so."""
        supervisor, last_words = self._supervisor, None
        self.is_clean = False
        child.channel.send("start", supervisor.router.store.crashed_since, is_replacement)
        for name, arguments in child.channel:
            if name in ("ended", "refused"):
                [last_words] = arguments
            else:
                self._hear(name, arguments)
        self._child, self.is_up = None, False
        self.has_shown.set()
        end = child.reap()
        if isinstance(last_words, Outcome):
            self.outcomes.append(last_words)
            self.is_clean = True
            if last_words.report.fault:
                supervisor.fail(last_words.report.fault)
            if not last_words.report.finished and not supervisor.router.stopping.is_set():
                return "was stopped"
            self._hear("has read", ())
            return None
        if last_words and not self.has_started.is_set():
            self.is_clean = not self.has_died
            supervisor.fail(last_words)
            return None
        self.has_died, self.has_read = True, False
        return f"cannot start: {last_words}" if last_words else end

    def _hear(self, name: str, arguments: tuple[Any, ...]) -> None:
        if name == "started":
            self.is_up = True
            self.has_started.set()
            self.has_shown.set()
            if self._owes_reload:
                self.ask_to_reload()
        elif name == "shown":
            self.picture, self.tables = arguments
            self.has_shown.set()
        elif name == "has read":
            self.has_read = True
        elif name == "reloaded":
            [self._version] = arguments
            self._supervisor.note_reload(self._version)
        elif name == "reload":
            self._supervisor.ask_to_reload()
        if name in ("started", "has read"):
            self._supervisor.give_orders()

    def _bury(self) -> None:
        if self.picture:
            earlier = [self.picture_of_the_dead] if self.picture_of_the_dead else []
            self.picture_of_the_dead = add_pictures([of_the_dead(self.picture), *earlier])
        self.picture = self.tables = None
