"""The base class of modules that take `state: redis://...`."""

from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.memory import Memory, Sends
from wishbone.actor.module import Module
from wishbone.actor.ports import Output
from wishbone.actor.values import LONGEST_KEY, MISSING, as_key


class StatefulModule(Module):
    def __init__(self, actor_config: ActorConfig) -> None:
        super().__init__(actor_config)
        self.memory = (actor_config.make_memory or Memory)(self)

    def start(self) -> None:
        self.memory.start()

    def stop(self) -> None:
        self.memory.stop()


def keys_of(batch: Batch, values: Column) -> Column:
    """Return each value as a key. MISSING stays, and also stands for a value that failed its event."""
    if set(map(type, values)) == {int}:
        return values
    if set(map(type, values)) == {str} and max(map(len, values)) <= LONGEST_KEY:
        return values
    return batch.compute(lambda value: value if value is MISSING else as_key(value), values)


def by_verdict(batch: Batch, verdicts: Column, passed: Output, dropped: Output) -> Sends:
    return {passed if verdict else dropped: part for verdict, part in batch.split(verdicts).items()}
