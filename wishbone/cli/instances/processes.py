"""Starts the processes of instances, each with a private channel to the supervisor."""

import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from gevent import socket
from gevent.lock import Semaphore
from gevent.monkey import get_original

from wishbone.actor.threads import in_thread

# For an instance that starts in a new interpreter: its number, and the descriptor of its channel.
_VARIABLE = "WISHBONE_INSTANCE"
# They may be sent to the whole group, so they wait until a new interpreter can take them.
HELD_SIGNALS = signal.SIGINT, signal.SIGHUP, signal.SIGTERM


class Channel:
    """Carries messages: a name, and arguments."""

    def __init__(self, end: Any) -> None:
        self._end = end
        self._reader = end.makefile("rb")
        self._sending = Semaphore()

    def send(self, name: str, *arguments: Any) -> None:
        # The reading side notices that the other process is gone.
        with suppress(OSError), self._sending:
            self._end.sendall(pickle.dumps((name, arguments)))

    def __iter__(self) -> Iterator[tuple[str, tuple[Any, ...]]]:
        with suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        self._end.close()


class Role(NamedTuple):
    """What an instance's process is told when it begins."""

    number: int
    channel: Channel


class Child(NamedTuple):
    pid: int
    channel: Channel

    def reap(self) -> str:
        """Wait for its end, and say what that was."""
        self.channel.close()
        status = os.waitstatus_to_exitcode(in_thread(get_original("os", "waitpid"), self.pid, 0)[1])
        return f"exited with status {status}" if status >= 0 else f"was killed by {signal.Signals(-status).name}"


def fork(count: int) -> Role | list[Child]:
    """Return in each new process, and in this one. Call it before any greenlet or users' code exists."""
    pairs = [get_original("_socket", "socketpair")() for _ in range(count)]
    pids = []
    for number, (_, own_end) in enumerate(pairs, 1):
        if not (pid := get_original("os", "fork")()):
            role = Role(number, _channel(own_end.detach()))
            for end in (end for pair in pairs for end in pair):
                end.close()
            return role
        pids.append(pid)
        own_end.close()
    return [Child(pid, _channel(end.detach())) for pid, (end, _) in zip(pids, pairs, strict=True)]


def start_again(number: int, state_folder: str) -> Child:
    """Run our own command line in a new interpreter, since this one can no longer be forked."""
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.set_inheritable(True)
        environment = os.environ | {_VARIABLE: f"{number} {theirs.fileno()}"}
        # By now the file may have another name, which would choose another folder.
        command = [sys.executable, *sys.orig_argv[1:], "--state-dir", state_folder]
        pid = get_original("os", "posix_spawn")(sys.executable, command, environment, setsigmask=HELD_SIGNALS)
    return Child(pid, Channel(ours))


def inherited_role() -> Role | None:
    if _VARIABLE not in os.environ:
        return None
    number, descriptor = map(int, os.environ.pop(_VARIABLE).split())
    os.set_inheritable(descriptor, False)
    return Role(number, _channel(descriptor))


def _channel(descriptor: int) -> Channel:
    end = socket.socket(fileno=descriptor)
    end.setblocking(True)
    return Channel(end)
