from wishbone.actor.batch import Batch
from wishbone.module.output.console import write_console
from wishbone.module.output.null import Null


class Throughput(Null):
    """Discard events, and print each second how many there were.

    ```yaml
    module: output.throughput
    ```
    """

    def start(self) -> None:
        self._count = 0
        self._timer = self.timer(self._print)
        self._timer.start(1)

    def consume_batch(self, batch: Batch) -> None:
        self._count += len(batch)

    def _print(self) -> None:
        count, self._count = self._count, 0
        self._timer.start(1)
        write_console("stdout", b"Events per second passing through: %d\n" % count)
