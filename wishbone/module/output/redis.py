from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Period, Positive
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Retry, Undeliverable
from wishbone.module.output.base import OutputModule
from wishbone.transport.redis import Server, Url
from wishbone.transport.tls import CaFile


class Redis(OutputModule):
    """Add events to a Redis stream. An event is delivered when Redis has answered.

    Whether it then survives a crash of Redis depends on that server's `appendfsync`.

    ```yaml
    module: output.redis
    protocol: json
    arguments: {url: "${REDIS_URL}", stream: orders}
    ```
    """

    batch_size = 1000

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Url,
        stream: Annotated[PerEvent[str], Doc("The stream's key.")],
        field: Annotated[str, Doc("The field that gets the message.")] = "data",
        max_length: Annotated[Positive | None, Doc("Trim the stream to about so many entries, read or not.")] = None,
        timeout: Annotated[Period, Doc("How long a call may take.")] = 10,
        ca_file: CaFile = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self.server = Server(url, ca_file, timeout)
        self._stream = self.template(stream, "stream", as_text=True)
        self._field = field
        self._max_length = max_length

    def consume_batch(self, batch: Batch) -> None:
        streams = batch.compute(str.encode, self._stream.render_batch(batch))
        outgoing = batch.set_each("data", list(zip(streams, self.encode_messages(batch), strict=True))).healthy()
        with self.server.guard():
            pipeline = self.server.client.pipeline(transaction=False)
            for stream, message in outgoing.payloads:
                pipeline.xadd(stream, {self._field: message}, maxlen=self._max_length)
            answers = pipeline.execute(raise_on_error=False)
        for position, answer in enumerate(answers):
            if isinstance(answer, Exception):
                # Anything else, such as a lack of memory, is the server's trouble and not the event's.
                kind = Undeliverable if "WRONGTYPE" in str(answer) else Retry
                outgoing.fail(position, kind(f"{self.server.address}: {answer}"))

    def stop(self) -> None:
        self.server.client.close()
