from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import FieldError
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import kind_of


class Split(ProcessModule):
    """Make an event of each item of a list. It keeps the other fields of the original.

    ```yaml
    module: process.split
    arguments: {field: data.items}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        field: Annotated[FieldPath, Doc("The list.")] = "data",
        destination: Annotated[
            FieldPath, Doc("Where each item goes. The list's own path keeps the rest of the data.")
        ] = "data",
    ) -> None:
        super().__init__(actor_config)
        self._field = field
        self._destination = destination

    def consume_batch(self, batch: Batch) -> None:
        lists = batch.compute(self._checked, batch.require(self._field))
        self.outbox.send_batch(batch.expand(lists, self._destination))

    def _checked(self, items: Any) -> Any:
        if not isinstance(items, list | tuple):
            raise FieldError(f"{self._field} is {kind_of(items)}, not a list")
        return items
