from wishbone.actor.batch import Batch
from wishbone.module.output.base import OutputModule


class Reload(OutputModule):
    """At any event, have `wishbone start` read its files again, as at SIGHUP.

    If they have a mistake, it is logged, and the old pipeline goes on.

    ```yaml
    module: output.reload
    ```
    """

    def consume_batch(self, batch: Batch) -> None:
        self.stage.reload()
