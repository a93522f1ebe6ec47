"""A flow of Python callables as a module."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Undeliverable, unknown
from wishbone.actor.event import Event
from wishbone.actor.module import ProcessModule
from wishbone.actor.ports import Outputs
from wishbone.actor.values import copy_value
from wishbone.flow.flow import Flow
from wishbone.flow.host import Host
from wishbone.flow.steps import COUNTS


class FlowModule(ProcessModule):
    """Run a flow with each event's data. Each value that reaches its end, but None, is an event."""

    queues = Outputs("What steps `send` to them.")

    def __init__(self, actor_config: ActorConfig, flow: Flow[Any]) -> None:
        super().__init__(actor_config)
        self._flow = flow
        self._host, self._at_end = Host(self._send, self.actor.share_loop), partial(self._send, "outbox")

    def consume(self, event: Event) -> None:
        self._origin, self._has_sent = event, False
        self._flow.run_for(self._host, copy_value(event.peek("data")), self._at_end)
        if not self._has_sent:
            self.drop(event, "filtered")

    def _send(self, queue: str, data: Any) -> None:
        if queue != "outbox" and queue not in self.queues:
            raise Undeliverable(f"a step sent to an {unknown('queue', queue, self.queues)}, which needs a route")
        if data is not None:
            event, self._has_sent = self._origin.answer(data, not self._has_sent), True
            self.queues.get(queue, self.outbox).send(event)

    def counters(self) -> dict[str, dict[str, int]]:
        return dict(_rows(self._flow, self.name))


def _rows(flow: Flow[Any], label: str) -> Iterator[tuple[str, dict[str, int]]]:
    yield label, {"calls": flow.runs, "skips": flow.skips, "breaks": flow.breaks, **flow.counters}
    for name, step in flow.steps.items():
        if step.branch:
            yield from _rows(step.branch, f"{label}/{name}")
        else:
            yield f"{label}/{name}", {**{count: getattr(step, count) for count in COUNTS}, **step.counters}
