"""The state folder: where it is, who has it, and how to wake its router."""

import fcntl
import os
import re
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import gevent

from wishbone.actor.clock import FILE_TIME_LAG
from wishbone.actor.errors import WishboneError

# How long the instances of a supervisor that was killed may take to follow it.
_ORPHAN_SECONDS = 20


def default_folder(name: str | None, bootstrap_path: str) -> str | None:
    """Choose by the pipeline's name, else by its file. A pipeline with neither has no folder."""
    if not name and not bootstrap_path:
        return None
    from platformdirs import user_state_dir

    # Links are not resolved, since a deployment's link stays while its target changes.
    key = name or os.path.abspath(bootstrap_path)
    return os.path.join(user_state_dir("wishbone"), label(name or Path(key).stem, key))


def label(text: str, key: str) -> str:
    """Make a folder's name of a text, and tell it from that of any other key."""
    name = re.sub(r"[^\w-]", "_", text)[:50]
    return name if name == key else f"{name}-{blake2b(os.fsencode(key), digest_size=6).hexdigest()}"


class Folder:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.database = os.path.join(self.path, "state.db")
        self._bell = os.path.join(self.path, "bell")
        self._lock: int | None = None

    @property
    def is_ours(self) -> bool:
        return self._lock is not None

    def of_instance(self, number: int) -> "Folder":
        return Folder(os.path.join(self.path, f"instance-{number}"))

    def of_instances(self) -> list["Folder"]:
        return [Folder(str(path)) for path in sorted(Path(self.path).glob("instance-*"))]

    def create(self) -> None:
        os.makedirs(self.path, 0o700, exist_ok=True)

    def lock(self) -> float | None:
        """Take the folder. If its last router crashed, return when that one started.

        The kernel frees the lock when a process dies, but only a clean stop empties the file.
        """
        self.create()
        descriptor = os.open(os.path.join(self.path, "lock"), os.O_RDWR | os.O_CREAT, 0o600)
        holder = re.match(rb"(\d+) (\d+\.\d+)\n", os.read(descriptor, 100))
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            who = f"the router with pid {int(holder[1])}" if holder else "another router"
            raise WishboneError(f"{self.path} is in use by {who}; give this one its own --state-dir") from None
        self._lock = descriptor
        crashed_since = float(holder[2]) if holder else None
        # A full disk must not keep a router from starting.
        with suppress(OSError):
            os.pwrite(descriptor, b"%d %f\n" % (os.getpid(), crashed_since or time.time() - FILE_TIME_LAG), 0)
        return crashed_since

    def wait_for_instances(self) -> None:
        """Raise if those of an earlier run go on."""
        deadline, folders = time.monotonic() + _ORPHAN_SECONDS, self.of_instances()
        while folders:
            try:
                folders[-1].lock()
            except WishboneError:
                if time.monotonic() > deadline:
                    raise
                gevent.sleep(0.05)
            else:
                folders.pop().unlock(is_clean=True)

    def unlock(self, *, is_clean: bool) -> None:
        if self._lock is not None:
            if is_clean:
                os.ftruncate(self._lock, 0)
            os.close(self._lock)
            self._lock = None

    def open_bell(self) -> int:
        """Return a descriptor that becomes readable when `ring` is called."""
        with suppress(FileExistsError):
            os.mkfifo(self._bell, 0o600)
        return os.open(self._bell, os.O_RDWR | os.O_NONBLOCK)

    def ring(self) -> bool:
        """Tell the running router that the failed events have changed. Return whether there is one."""
        for folder in self.of_instances():
            folder.ring()
        try:
            descriptor = os.open(self._bell, os.O_WRONLY | os.O_NONBLOCK)
        except OSError:
            return False
        with suppress(BlockingIOError), open(descriptor, "wb", buffering=0) as bell:
            bell.write(b"!")
        return True

    def identity(self) -> str:
        """Return a random name that stays with the folder."""
        path = Path(self.path, "identity")
        if not path.exists() or not path.stat().st_size:
            os.replace(self.new_file("identity", os.urandom(8).hex().encode()), path)
        return path.read_text()

    def new_file(self, stem: str, content: bytes) -> str:
        path = os.path.join(self.path, f"{stem}-{time.time_ns()}")
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        return path

    def set_database_aside(self) -> str:
        aside = f"{self.database}.damaged-{time.time_ns()}"
        # The log goes first; left behind, it would be applied to the new database.
        for ending in "-wal", "-shm", "":
            with suppress(FileNotFoundError):
                os.rename(self.database + ending, aside + ending)
        return aside
