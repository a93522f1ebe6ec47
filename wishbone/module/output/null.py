from wishbone.actor.batch import Batch
from wishbone.module.output.base import OutputModule


class Null(OutputModule):
    """Discard events. They count as delivered.

    ```yaml
    module: output.null
    ```
    """

    takes_any_argument = True

    def consume_batch(self, batch: Batch) -> None:
        pass
