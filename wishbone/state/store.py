"""One router's state; see `wishbone.actor.store.Store`."""

import os
import sqlite3
from collections.abc import Callable, Collection
from functools import partial
from sqlite3 import Connection
from typing import Any

import gevent
from gevent.os import nb_read

from wishbone.actor.batch import Batch
from wishbone.actor.errors import WishboneError
from wishbone.actor.instance import SUPERVISOR, Instance
from wishbone.actor.log import Log
from wishbone.actor.module import Module
from wishbone.actor.ports import Input
from wishbone.actor.queue import Queue
from wishbone.actor.receipt import Receipt
from wishbone.actor.store import LASTING
from wishbone.state import recovery
from wishbone.state.codec import Damaged
from wishbone.state.database import connect, transaction
from wishbone.state.failed import Keeper, ever_kept, stored_size
from wishbone.state.folder import Folder
from wishbone.state.journal import Journal, Spool
from wishbone.state.recovery import Backlog
from wishbone.state.resuming import Resumer
from wishbone.state.saved import Saved
from wishbone.state.writer import Writer

DEFAULT_QUOTA = 1_000_000_000

# How long a start waits for stored events to get ahead of new ones.
_RECOVERY_WAIT = 10


class Store:
    """Nothing is created until it is needed. Without a folder, nothing outlives the run.

    Any number of routers may add failed events, but all else is for the one that has claimed it.

    With `--instances`, the supervisor claims the folder and prepares it. The instances share its saved values
    and failed events. The first also uses its journal, and each other one has a journal in a folder of its own.
    """

    def __init__(
        self, folder: str | None, fingerprint: str, journal_quota: int, failed_quota: int, instance: Instance
    ) -> None:
        self.folder = None if folder is None else Folder(folder)
        # The one that this process locks.
        self.own = self.folder.of_instance(instance.number) if self.folder and instance.is_supervised else self.folder
        self._instance = instance
        self.fingerprint = fingerprint
        self.crashed_since: float | None = None
        self.has_kept_failed = False
        self._quotas = journal_quota, failed_quota
        self._refusal: str | None = None
        self._listener: gevent.Greenlet[..., None] | None = None

    def open(self, modules: dict[str, Module], log: Log, *, from_start: bool, is_finite: bool) -> None:
        """Take up what earlier runs left, if there is anything and no other router has it."""
        self._log = log
        self._stage = next(iter(modules.values())).stage
        self._writer = self._journal_writer = Writer(partial(_connect, self.folder), log, self._stage.abort)
        if self._instance.number > 1:
            self._journal_writer = Writer(partial(_connect, self.own), log, self._stage.abort)
        self._journal = Journal(self._journal_writer, self._quotas[0])
        self._keeper = Keeper(self._writer, self._quotas[1])
        self._saved = Saved(self._writer, lambda: self.fingerprint)
        self._resumer = Resumer(self._journal, self._stage, log)
        self._resumer.follow(modules.values())
        if self._instance.count > 1:
            self.claim()
        if self.folder and os.path.exists(self.folder.database):
            if self.try_claim():
                self._recover(self.folder, from_start, is_finite)
            else:
                # What the other router saved is not ours to use, even if it goes away.
                self._refusal = self._claim()
        if self._instance.number == SUPERVISOR:
            # Before there are instances to race for it, the database and the identity come to be.
            self.identity()
            self._writer.submit(lambda _: None)
            if trouble := self.sync(_RECOVERY_WAIT):
                raise WishboneError(trouble)

    def follow(self, modules: dict[str, Module], fingerprint: str) -> None:
        """Serve these modules from now on."""
        self.fingerprint = fingerprint
        self._resumer.follow(modules.values())

    def read_saved(self, modules: Collection[str]) -> None:
        """Have `load` give what these modules' predecessors saved in this run."""
        self.sync(_RECOVERY_WAIT)
        if self.own and self.own.is_ours and self._writer.connection:
            self._saved.read_again(modules)
            self.sync(_RECOVERY_WAIT)

    # Claiming

    def identity(self) -> str:
        self.claim()
        return self.folder.identity() if self.folder else os.urandom(8).hex()

    def identity_or_random(self) -> str:
        return self.identity() if self.try_claim() else os.urandom(8).hex()

    def claim(self) -> None:
        if refusal := self._claim():
            raise WishboneError(refusal)

    def try_claim(self) -> bool:
        return not self._claim()

    def _claim(self) -> str | None:
        """Return why the folder cannot be had, if so. The answer holds for the whole run."""
        if self.folder and self.own and not self.own.is_ours and not self._refusal:
            try:
                self._lock(self.folder, self.own)
            except OSError as error:
                self._refusal = f"cannot keep state in {self.folder.path}: {error.strerror}; choose another --state-dir"
            except WishboneError as error:
                self._refusal = str(error)
                self.own.unlock(is_clean=False)
        return self._refusal

    def _lock(self, folder: Folder, own: Folder) -> None:
        instance = self._instance
        self.crashed_since = own.lock()
        if instance.is_supervised:
            self.crashed_since = instance.crashed_since
        else:
            folder.wait_for_instances()
            self._log.info(f"State is kept in {folder.path}")
        if instance.number != SUPERVISOR:
            self._listener = gevent.spawn(self._listen, (own if instance.number > 1 else folder).open_bell())

    # Taking up earlier runs, and replays

    def _recover(self, folder: Folder, from_start: bool, is_finite: bool) -> None:
        try:
            database = self._writer.connection = self._read_or_set_aside(folder)
            if not self._instance.is_supervised:
                for damage in recovery.gather_journals(database, folder):
                    self._log.error(damage)
                self._start_over_if_due(database, from_start, is_finite)
            if self._journal_writer is not self._writer:
                database = self._journal_writer.connection = _connect(self.own)
        except (sqlite3.Error, Damaged) as error:
            raise WishboneError(f"cannot open {folder.database}: {error}") from None
        if self._instance.number != SUPERVISOR:
            self._journal.last_old_id = recovery.last_id(database)
            self._take_up(recovery.backlogs(database))
            self.sync(_RECOVERY_WAIT)

    def _read_or_set_aside(self, folder: Folder) -> Connection:
        database = None
        try:
            database = connect(folder.database, verify=not self._instance.is_supervised)
            self._saved.read(database)
        except Damaged as error:
            if self._instance.is_supervised:
                raise
            if database:
                database.close()
            self._saved.by_module.clear()
            aside = folder.set_database_aside()
            self._log.error(f"The state was damaged ({error}) and is set aside as {aside}. Inputs start over.")
            return connect(folder.database)
        return database

    def _start_over_if_due(self, database: Connection, from_start: bool, is_finite: bool) -> None:
        is_other_job = is_finite and self._saved.is_of_other_pipeline
        if is_other_job and not from_start:
            self._log.notice("The pipeline has changed since its last run was cut short, so it starts over.")
        if from_start or is_other_job:
            if is_finite and any(key.startswith("read:") for saved in self._saved.by_module.values() for key in saved):
                self._fail_leftovers(database)
            self.forget_saved(keeping=() if from_start else (LASTING,))

    def _fail_leftovers(self, database: Connection) -> None:
        """A job that starts over reads everything again, so what it had left would come twice, or in another job."""
        reason = "left over from a run that was cut short, and then started over"
        with transaction(database):
            leftovers = recovery.backlogs(database)
            for backlog in leftovers:
                recovery.fail_backlog(database, backlog, reason, self._stage.clock.time())
        if count := sum(backlog.events for backlog in leftovers):
            self._log.notice(f"{count:,} events that the last run left are now among the failed events.")

    def _take_up(self, earlier: list[Backlog]) -> None:
        self._resumer.resume(earlier)
        self._writer.submit(stored_size, self._keeper.set_size)

    def _listen(self, bell: int) -> None:
        try:
            while nb_read(bell, 4096):
                self._take_up([])
        finally:
            os.close(bell)

    # For modules and queues

    def spool(self, queue: Queue) -> Spool | None:
        return self._journal.spool(queue) if self.try_claim() else None

    def keep_failed(self, port: Input, batch: Batch, errors: list[str], on_kept: Callable[[], object]) -> None:
        # Only so as to hear of replays.
        self.try_claim()
        self.has_kept_failed = True
        self._keeper.keep(port, batch, errors, on_kept)

    def count_ever_failed(self) -> int:
        """Count the failed events that any process has kept here, also those that are gone since."""
        counts: list[int] = []
        self._writer.submit(ever_kept, counts.append)
        self.sync(_RECOVERY_WAIT)
        return sum(counts)

    def keep_scrap(self, content: bytes) -> str:
        assert self.folder, "without a folder no crash is known, so nothing is repaired"
        return self.folder.new_file("scrap", content)

    def load(self, module: str) -> dict[str, Any]:
        return self._saved.by_module[module]

    def save(self, module: str, key: str, value: Any, receipt: Receipt | None = None) -> None:
        self._saved.save(module, key, value, receipt)

    def forget_saved(self, keeping: tuple[str, ...] = (LASTING,)) -> None:
        """Drop all positions and keyed state, but for the keys that begin in one of these ways."""
        if not self._instance.is_supervised:
            self._saved.forget(keeping, self.folder)

    # Ending

    def sync(self, seconds: float | None = None) -> str | None:
        """Wait until all is on disk, or else say why it is not."""
        late = (writer for writer in (self._journal_writer, self._writer) if not writer.wait(seconds))
        return next((writer.trouble or "the disk is too slow" for writer in late), None)

    def stop_taking_up(self) -> None:
        """Leave later replays to the next run, and keep waiting failed events whatever the quota."""
        if self._listener is not None:
            self._listener.kill()
        self._keeper.write(past_quota=True)

    def close(self, *, has_run: bool, has_crashed: bool = False) -> None:
        for writer in {self._journal_writer, self._writer}:
            writer.close()
        if self.own:
            # A start that failed has repaired nothing of what a crash left.
            self.own.unlock(is_clean=not has_crashed and (has_run or self.crashed_since is None))


def _connect(folder: Folder | None) -> Connection:
    if not folder:
        return connect("")
    folder.create()
    return connect(folder.database)
