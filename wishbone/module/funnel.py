from wishbone.actor.batch import Batch
from wishbone.actor.module import Module
from wishbone.actor.ports import Inputs, Output


class Funnel(Module):
    """Merge any number of queues into one.

    ```yaml
    module: flow.funnel
    ```
    """

    sources = Inputs("Events to merge. The queues take turns.")
    outbox = Output("All events, unchanged.")

    def consume_batch(self, batch: Batch) -> None:
        self.outbox.send_batch(batch)
