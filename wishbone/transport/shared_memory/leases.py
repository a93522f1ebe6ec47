"""Keeps the events that a rule has passed in Redis, until they have settled.

Their marks are in Redis at once. So if their replica dies and their source gives them again, they are
taken for duplicates; but then their lease ends, and another replica sends them on.
"""

import os
from contextlib import suppress
from itertools import count
from typing import Any

from gevent.event import Event as Signal

from wishbone.actor.errors import Retry
from wishbone.actor.event import ORIGIN
from wishbone.actor.memory import Sends
from wishbone.actor.module import Module
from wishbone.actor.ports import Output
from wishbone.actor.receipt import Receipt
from wishbone.state.codec import pack, pack_batch, unpack, unpack_batch
from wishbone.transport.shared_memory.steps import Steps

LEASE_SECONDS = 15


class Leases:
    def __init__(self, module: Module, steps: Steps, name: str) -> None:
        self._module, self._steps, self._name = module, steps, name
        self._held: set[bytes] = set()
        self._settled: list[bytes] = []
        self._has_settled = Signal()
        self._numbers = count()
        self._has_taken_own = False

    def start(self) -> None:
        stage = self._module.stage
        run = stage.instance.agree("run", lambda: int.from_bytes(os.urandom(7)))
        self._of_folder = f"{stage.store.identity_or_random()}/".encode()
        self._of_run = b"%s%x/" % (self._of_folder, run)
        self._of_instance = b"%s%d/" % (self._of_run, stage.instance.number)
        self._of_process = b"%s%s/" % (self._of_instance, os.urandom(4).hex().encode())
        self._module.actor.call(self._take_over)
        self._module.actor.spawn(self._tend)

    def stop(self) -> None:
        try:
            self._report()
        except Retry as error:
            self._module.log.warning(f"The last events will come again: {error}")

    def offer(self, sends: Sends) -> dict[str, Any] | None:
        """Return what to store with a rule's changes."""
        passed = {
            port.name: pack_batch(healthy, or_repr=True)
            for port, batch in sends.items()
            if port.name != "dropped" and port.is_routed and (healthy := batch.healthy())
        }
        if not passed:
            return None
        lease_id = b"%s%d" % (self._of_process, next(self._numbers))
        return {"name": self._name, "id": lease_id, "events": pack(passed), "lease": LEASE_SECONDS}

    def keep(self, lease_id: bytes, receipt: Receipt | None = None) -> None:
        """Hold a lease until a receipt settles; by default, that of the events in hand."""

        def on_settled() -> None:
            self._settled.append(lease_id)
            self._has_settled.set()

        self._held.add(lease_id)
        (receipt or ORIGIN.get().receipt).when_settled(on_settled)

    def doubt(self) -> None:
        """A write got no answer, so there may be a lease of ours that we do not hold."""
        self._has_taken_own = False

    def catch_up(self) -> None:
        """Redis answers. Do not wait for the next renewal, since a job may end before it."""
        if not self._has_taken_own:
            self._module.actor.call(self._take_over)

    def _tend(self) -> None:
        clock, next_renewal = self._module.clock, 0.0
        while True:
            self._has_settled.clear()
            # The module itself reports an outage, when it has events.
            with suppress(Retry):
                if clock.monotonic() >= next_renewal:
                    next_renewal = clock.monotonic() + LEASE_SECONDS / 3
                    self._steps("tend", self._name, [], list(self._held), LEASE_SECONDS)
                    self._module.actor.call(self._take_over)
                self._report()
            clock.wait(self._has_settled, next_renewal - clock.monotonic())

    def _report(self) -> None:
        if settled := self._settled[:]:
            self._steps("tend", self._name, settled, [], LEASE_SECONDS)
            del self._settled[: len(settled)]
            self._held.difference_update(settled)

    def _take_over(self) -> None:
        with suppress(Retry):
            # Some may settle while we wait for the answers.
            held = set(self._held)
            own = [] if self._has_taken_own else self._left_by_predecessors()
            ids, contents = self._steps("take", self._name, own, LEASE_SECONDS)
            self._has_taken_own = True
            for lease_id, content in zip(ids, contents, strict=True):
                if lease_id not in held:
                    self._send_on(lease_id, unpack(content) if content else {})
            if ids:
                self._module.actor.call(self._take_over)

    def _left_by_predecessors(self) -> list[bytes]:
        """Since we have their state folder, they are dead, and there is no need to wait for their leases."""
        with self._steps.server.guard():
            ids = self._steps.server.client.hkeys(self._name)
        of_earlier_runs = self._module.stage.instance.number == 1
        return [
            one
            for one in ids
            if one.startswith(self._of_instance)
            or (of_earlier_runs and one.startswith(self._of_folder) and not one.startswith(self._of_run))
        ]

    def _send_on(self, lease_id: bytes, passed: dict[str, bytes]) -> None:
        module, receipt = self._module, Receipt(is_brokered=True)
        self.keep(lease_id, receipt)
        batches = {name: unpack_batch(packed, receipt) for name, packed in passed.items()}
        with module.actor.turn:
            module.actor.turn.receive(sum(map(len, batches.values())), receipt)
            for name, batch in batches.items():
                module.port(name, Output).send_batch(batch)
