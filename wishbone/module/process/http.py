from http.client import responses
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, FieldPath, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.module import ProcessModule
from wishbone.actor.values import MISSING
from wishbone.module.requests import RequestingModule
from wishbone.protocol.plain import PlainEncoder


class Http(RequestingModule, ProcessModule):
    """Make a request for each event, and put the answer in it: JSON if it can be, or else text.

    `tmp.<module>` gets `status_code` and `reason`. What is retried and what fails is as in `output.http`.

    ```yaml
    module: process.http
    arguments: {url: "${API_URL}/hosts/{{ data.host }}", destination: data.owner, accept_status: [404]}
    ```
    """

    reaches_outside = True
    protocol_kind = "encode"
    batch_size = 1

    def __init__(
        self,
        actor_config: ActorConfig,
        destination: Annotated[FieldPath, Doc("The field that gets the answer.")] = "data",
        body: Annotated[PerEvent[Any], Doc("What to send; a structure is sent as JSON.")] = None,
        accept_status: Annotated[
            list[int] | Literal["any"], Doc("Statuses that count as an answer, besides 2xx.")
        ] = [],
        as_text: Annotated[bool, Doc("Take the answer as text, even if it is JSON.")] = False,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._destination = destination
        self._body = self.template(body, "body")
        self._accepted = accept_status
        self._as_text = as_text
        self._encoder = actor_config.protocol or PlainEncoder()

    def consume_batch(self, batch: Batch) -> Batch:
        [target], [body] = self.targets(batch), self._body.render_batch(batch)
        if target is MISSING or body is MISSING or not batch.healthy():
            return batch
        reply = self.request(
            target, None if body is None else self._encoder.encode(body), self._encoder.content_type(body)
        )
        if not reply.is_ok and self._accepted != "any" and reply.status not in self._accepted:
            batch.fail_all(*self.refusal(target, reply))
            return batch
        note = {"status_code": reply.status, "reason": responses.get(reply.status, "")}
        answer = (
            reply.content.decode(errors="replace") if self._as_text and not isinstance(reply.body, str) else reply.body
        )
        enriched = batch.set(f"tmp.{self.name}", note).set(self._destination, answer)
        self.outbox.send_batch(enriched)
        return enriched
