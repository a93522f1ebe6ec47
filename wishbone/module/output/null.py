from wishbone.actor.batch import Batch
from wishbone.module.output.base import OutputModule


class Null(OutputModule):
    """Discard events. They count as delivered."""

    def consume_batch(self, batch: Batch) -> None:
        pass
