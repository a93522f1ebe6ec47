from wishbone.actor.batch import Batch
from wishbone.actor.envelope import check_native
from wishbone.actor.errors import FieldError
from wishbone.actor.module import ProcessModule
from wishbone.actor.ports import Output


class Unpack(ProcessModule):
    """Send the members of each bulk event, unchanged. A bulk with a member that is no event fails whole.

    ```yaml
    module: process.unpack
    ```
    """

    dropped = Output("Events that are not bulks.")

    def consume_batch(self, batch: Batch) -> None:
        parts = batch.split(batch.field("bulk"))
        if False in parts:
            self.dropped.send_batch(parts[False])
        if True in parts:
            natives = [member for members in parts[True].map(_checked).healthy().payloads for member in members]
            for members in Batch.of_natives(natives, batch.receipt):
                self.outbox.send_batch(members)


def _checked(members: object) -> object:
    if not isinstance(members, list):
        raise FieldError("the data of a bulk event must be a list")
    for member in members:
        check_native(member)
    return members
