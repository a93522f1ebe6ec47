"""Running in the background, with a pid file."""

import fcntl
import os
import signal
import stat
import sys
from contextlib import suppress

from gevent.monkey import get_original

from wishbone.actor.errors import WishboneError

_READY = b"!"
_LARGEST_PID_FILE = 4096


class Daemon:
    """The pid file is locked for as long as its router lives, so a reused pid is never mistaken for it."""

    def __init__(self, pid_path: str) -> None:
        self._path = os.path.abspath(pid_path)

    def fork(self) -> None:
        """Return in the child. The parent exits when that calls `detach`, or else with its status."""
        if running := [pid for pid in _read_pids(self._path) if _is_alive(pid)]:
            raise WishboneError(f"{self._path} names the running process {running[0]}")
        try:
            self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o644)
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise WishboneError(f"cannot take {self._path}: {error.strerror}") from None
        heard, self._told = os.pipe()
        # No greenlet or connection exists yet, so the plain fork is the right one.
        if child := get_original("os", "fork")():
            os.close(self._told)
            if os.read(heard, 1) == _READY:
                print(f"Instance started in the background with pid {child}", file=sys.stderr)
                os._exit(0)
            os._exit(os.waitstatus_to_exitcode(get_original("os", "waitpid")(child, 0)[1]))
        os.close(heard)
        os.setsid()
        os.ftruncate(self._file, 0)
        os.write(self._file, b"%d\n" % os.getpid())

    def detach(self) -> None:
        leave_terminal()
        os.write(self._told, _READY)
        os.close(self._told)

    def remove_pid_file(self) -> None:
        with suppress(OSError):
            os.remove(self._path)


def leave_terminal() -> None:
    """Let go of the terminal and of pipes; a file that we were redirected to stays."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in 0, 1, 2:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.dup2(nowhere, descriptor)


def stop(path: str) -> None:
    """Ask the routers in a pid file to stop, and wait until they have."""
    if not os.path.exists(path):
        raise WishboneError(f"there is no pid file {path}")
    pids = _read_pids(path)
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)
            fcntl.flock(file, fcntl.LOCK_EX)
            was_running = True
        else:
            was_running = False
    with suppress(FileNotFoundError):
        os.remove(path)
    if not was_running:
        raise WishboneError(f"no router was running for {path}; the file is removed")


def _read_pids(path: str) -> list[int]:
    """Refuse any other file than a pid file, since it is about to be overwritten or removed."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_PID_FILE:
            with open(path, "rb") as file:
                words = file.read().split()
            if all(word.isdigit() and 1 < int(word) < 2**31 for word in words):
                return list(map(int, words))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise WishboneError(f"cannot read {path}: {error.strerror}") from None
    raise WishboneError(f"{path} is not a pid file, and is left as it is; give another path with --pid")


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
