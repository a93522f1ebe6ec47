from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import MISSING
from wishbone.module.requests import RequestingModule
from wishbone.protocol.plain import PlainEncoder


class Http(RequestingModule, ProcessModule):
    """Make a request for each event, and put the answer in it: JSON if it can be, or else text.

    `tmp.<module>.status_code` gets the status. What is retried and what fails is as in `output.http`.

    ```yaml
    module: process.http
    arguments: {url: "${API_URL}/hosts/{{ data.host }}", destination: data.owner, accept_status: [404]}
    ```
    """

    protocol_kind = "encode"
    batch_size = 1

    def __init__(
        self,
        actor_config: ActorConfig,
        destination: Annotated[FieldPath, Doc("The field that gets the answer.")] = "data",
        body: Annotated[PerEvent[Any], Doc("What to send; a structure is sent as JSON.")] = None,
        accept_status: Annotated[list[int], Doc("Statuses that count as an answer, besides 2xx.")] = [],
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._destination = destination
        self._body = self.template(body, "body")
        self._accepted = accept_status
        self._encoder = actor_config.protocol or PlainEncoder()

    def consume_batch(self, batch: Batch) -> Batch:
        [target], [body] = self.targets(batch), self._body.render_batch(batch)
        if target is MISSING or body is MISSING or not batch.healthy():
            return batch
        reply = self.request(
            target, None if body is None else self._encoder.encode(body), self._encoder.content_type(body)
        )
        if not reply.is_ok and reply.status not in self._accepted:
            batch.fail_all(*self.refusal(target, reply))
            return batch
        enriched = batch.set(f"tmp.{self.name}.status_code", reply.status).set(self._destination, reply.body)
        self.outbox.send_batch(enriched)
        return enriched
