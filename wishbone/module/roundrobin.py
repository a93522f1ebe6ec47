import random
from typing import Annotated

from wishbone.actor.arguments import Doc
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Undeliverable
from wishbone.actor.module import Module
from wishbone.actor.ports import Input, Outputs


class RoundRobin(Module):
    """Deal events out to the routed queues, one each, in the order of the routing table.

    ```yaml
    module: flow.roundrobin
    ```
    """

    inbox = Input("Events to deal out.")
    branches = Outputs("Each gets its share of the events.")

    def __init__(
        self,
        actor_config: ActorConfig,
        randomize: Annotated[bool, Doc("Pick a queue at random for each event.")] = False,
    ) -> None:
        super().__init__(actor_config)
        self._randomize = randomize
        self._dealt = 0

    def consume_batch(self, batch: Batch) -> None:
        branches = list(self.branches.values())
        if not branches:
            raise Undeliverable("no outgoing queue is routed")
        if self._randomize:
            for branch, share in batch.split(random.choices(branches, k=len(batch))).items():
                branch.send_batch(share)
            return
        for first in range(min(len(branches), len(batch))):
            branches[(self._dealt + first) % len(branches)].send_batch(batch[first :: len(branches)])
        self._dealt += len(batch)
