from wishbone.actor.batch import Batch
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Outputs


class Fanout(Module):
    """Send a copy of each event to every routed queue.

    ```yaml
    module: flow.fanout
    ```
    """

    inbox = Input("Events to copy.")
    branches = Outputs("Each gets its own clone of every event.")

    def consume_batch(self, batch: Batch) -> None:
        for branch in self.branches.values():
            branch.send_batch(batch.clone() if len(self.branches) > 1 else batch)
