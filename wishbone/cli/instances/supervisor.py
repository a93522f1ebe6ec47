"""The process that owns the state folder and the views, and runs no module itself."""

from collections.abc import Iterator
from typing import Any

import gevent

from wishbone.actor.books import Totals
from wishbone.actor.errors import WishboneError
from wishbone.cli.instances.keeper import Keeper
from wishbone.cli.instances.processes import Child
from wishbone.cli.run import Outcome
from wishbone.live.adding import add_counts, add_pictures, add_tables, of_the_dead
from wishbone.live.control import ask
from wishbone.live.picture import Picture, picture_of
from wishbone.live.tables import Tables, tables_of
from wishbone.router.closing import GRACE
from wishbone.router.router import Report, Router
from wishbone.state.siblings import Siblings

# An instance that takes longer to show itself is shown as it last was.
_PATIENCE = 2
# Once the time to drain is over, one that is silent for so long is killed.
_LAST_PATIENCE = 2 * GRACE


class Supervisor:
    """Its router is never started; it has checked the files, and gives the log and the store."""

    def __init__(self, router: Router, children: list[Child]) -> None:
        self.router = router
        router.log.is_routed = False
        assert isinstance(router.stage.instance, Siblings)
        self._siblings = router.stage.instance
        self._keepers = [Keeper(self, number, child) for number, child in enumerate(children, 1)]
        self._keeping: list[gevent.Greenlet[[], None]] = []
        self._fault: str | None = None
        # The fingerprint of the last reload.
        self.version: str | None = None

    def start(self) -> None:
        router = self.router
        router.open_store()
        self._siblings.start_afresh()
        self._failed_before = router.store.count_ever_failed()
        self._keeping = [gevent.spawn(keeper.keep) for keeper in self._keepers]
        gevent.spawn(self._end_the_silent)
        for keeper, keeping in zip(self._keepers, self._keeping, strict=True):
            gevent.wait([keeper.has_started, keeping], count=1)  # type: ignore[type-var]
        if not all(keeper.has_started.is_set() for keeper in self._keepers):
            raise WishboneError(self.wait().report.fault)
        router.log.info(f"Supervising {len(self._keepers)} instances.")

    def ask_to_stop(self) -> None:
        self.router.ask_to_stop()
        self.give_orders()

    def ask_to_reload(self) -> None:
        for keeper in self._keepers:
            keeper.ask_to_reload()

    def note_reload(self, version: str | None) -> None:
        self.version = version
        self._keeping = [
            gevent.spawn(keeper.keep) if keeping.successful() else keeping
            for keeper, keeping in zip(self._keepers, self._keeping, strict=True)
        ]

    def fail(self, fault: str) -> None:
        self._fault = self._fault or fault
        self.router.stopping.set()
        self.give_orders()

    def give_orders(self) -> None:
        """Any of these may be given twice, so an instance that has only just started gets them too."""
        for order, is_due in (
            ("all have read", all(keeper.has_read for keeper in self._keepers)),
            ("stop", self.router.stopping.is_set()),
            ("give up", self.router.deadline.is_set()),
        ):
            if is_due:
                for keeper in self._keepers:
                    keeper.tell(order)

    def wait(self) -> Outcome:
        joined = None
        while joined is not self._keeping:
            gevent.joinall(joined := self._keeping, raise_error=True)
        store, keepers = self.router.store, self._keepers
        last = [keeper.outcomes[-1] for keeper in keepers if keeper.outcomes]
        every = [outcome for keeper in keepers for outcome in keeper.outcomes]
        is_clean = all(keeper.is_clean for keeper in keepers)
        finished = is_clean and len(last) == len(keepers) and all(one.report.finished for one in last)
        if finished:
            store.forget_saved()
        fault = self._fault or store.sync(GRACE)
        has_died = any(keeper.has_died for keeper in keepers)
        kept_failed = store.count_ever_failed() - self._failed_before if has_died else 0
        has_crashed = not is_clean or (has_died and self._siblings.is_any_half_written())
        store.close(has_run=bool(every), has_crashed=has_crashed)
        # What an instance left when it was stopped, its successor counts again.
        counted = [one for one in every if one.report.finished or any(one is other for other in last)]
        books = Totals(*(outcome.report.books for outcome in counted))
        # The counts of the dead are gone, but their failed events must still fail a job.
        uncounted = max(kept_failed - books.failed, 0)
        books.received += uncounted
        books.failed += uncounted
        remarks = []
        for number, keeper in enumerate(keepers, 1):
            if keeper.outcomes and (own := keeper.outcomes[-1].remarks):
                remarks += [f"Instance {number}:", *own]
        if has_died or len(counted) < len(every):
            remarks.append("The counts leave out what an instance delivered before it was started again.")
        return Outcome(
            Report(books, finished, fault, sum(outcome.report.journaled for outcome in last)),
            add_counts(outcome.left for outcome in last),
            kept_failed > 0 or any(outcome.has_kept_failed for outcome in every),
            remarks,
        )

    # For the views

    @property
    def is_running(self) -> bool:
        keepers = self._keepers
        has_started = all(keeper.has_started.is_set() for keeper in keepers)
        return has_started and any(keeper.is_up for keeper in keepers) and not self.router.stopping.is_set()

    def picture(self) -> Picture:
        self._look()
        living = [keeper.picture for keeper in self._keepers if keeper.picture]
        dead = [keeper.picture_of_the_dead for keeper in self._keepers if keeper.picture_of_the_dead]
        return add_pictures(living + dead or [of_the_dead(picture_of(self.router))])

    def tables(self) -> Tables:
        self._look()
        return add_tables([keeper.tables for keeper in self._keepers if keeper.tables] or [tables_of(self.router)])

    def tap(self, queue: str, rate: float, whole: bool) -> Iterator[dict[str, Any]]:
        assert self.router.store.folder
        folders = [self.router.store.folder.of_instance(number + 1) for number in range(len(self._keepers))]
        taps = {ask(folder.path, tap=queue, rate=rate / len(folders), whole=whole): 0 for folder in folders}
        errors = []
        while taps:
            events = []
            for tap in list(taps):
                try:
                    answer = next(tap)
                except (WishboneError, StopIteration) as error:
                    # An instance may have ended, or lack the module.
                    errors.append(str(error))
                    del taps[tap]
                else:
                    events += answer["events"]
                    taps[tap] = answer["missed"]
            if taps:
                yield {"events": events, "missed": sum(taps.values())}
        if all(errors):
            yield {"error": errors[0]}

    def _look(self) -> None:
        asked = [keeper for keeper in self._keepers if keeper.is_up]
        for keeper in asked:
            keeper.ask_to_show()
        gevent.wait([keeper.has_shown for keeper in asked], _PATIENCE)

    def _end_the_silent(self) -> None:
        self.router.stopping.wait()
        self.router.deadline.wait(self.router.drain_timeout)
        while any(self._keeping):
            for keeper in self._keepers:
                keeper.ask_to_show()
            gevent.sleep(_LAST_PATIENCE)
            for keeper in self._keepers:
                keeper.kill_if_silent()
