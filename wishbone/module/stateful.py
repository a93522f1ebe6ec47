"""The base class of modules that take `state: redis://...`."""

from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.memory import Memory, Sends
from wishbone.actor.module import Module
from wishbone.actor.ports import Output


class StatefulModule(Module):
    def __init__(self, actor_config: ActorConfig) -> None:
        super().__init__(actor_config)
        self.memory = (actor_config.make_memory or Memory)(self)

    def start(self) -> None:
        self.memory.start()

    def stop(self) -> None:
        self.memory.stop()


def by_verdict(batch: Batch, verdicts: Column, passed: Output, dropped: Output) -> Sends:
    return {passed if verdict else dropped: part for verdict, part in batch.split(verdicts).items()}
