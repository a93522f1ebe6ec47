from typing import Annotated

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Undeliverable, unknown
from wishbone.actor.event import Event
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Output, Outputs
from wishbone.actor.template import Template


class Switch(Module):
    """Send events to one queue, chosen by a template or by an event on `switch`.

    ```yaml
    module: flow.switch
    arguments: {outgoing: "{{ data.team | default('outbox') }}"}
    ```
    """

    inbox = Input("Events to send on.")
    switch = Input("An event's data names the queue to use from now on.", steers=True)
    outbox = Output("The queue in use, unless another is chosen.")
    branches = Outputs("Other queues to choose from.")

    def __init__(
        self,
        actor_config: ActorConfig,
        outgoing: Annotated[
            PerEvent[str], Doc("The queue to use until an event on `switch` says otherwise.")
        ] = "outbox",
    ) -> None:
        super().__init__(actor_config)
        self._outgoing = self.template(outgoing, "outgoing", as_text=True)

    @property
    def _choices(self) -> dict[str, Output]:
        return {"outbox": self.outbox, **self.branches}

    def check_routes(self) -> None:
        if self._outgoing.is_constant and self._outgoing.source not in self._choices:
            raise ArgumentError(unknown("outgoing queue", self._outgoing.source, self._choices), "outgoing")

    def consume_batch(self, batch: Batch) -> None:
        choices, outgoing = self._choices, self._outgoing
        parts = {outgoing.source: batch} if outgoing.is_constant else batch.split(outgoing.render_batch(batch))
        for name, part in parts.items():
            if name in choices:
                choices[name].send_batch(part)
            else:
                part.fail_all(Undeliverable(unknown("outgoing queue", name, choices)))

    def on_switch(self, event: Event) -> None:
        name = str(event.data).strip()
        if name in self._choices:
            self._outgoing = Template(name)
            self.log.info(f"Switched to {name}.")
        else:
            self.log.error(f"Did not switch: {unknown('outgoing queue', name, self._choices)}")
