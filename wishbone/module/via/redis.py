"""A route on a Redis stream, from which an entry is deleted when it has settled."""

from contextlib import suppress
from typing import Any

from wishbone.actor.config import ActorConfig
from wishbone.actor.template import verbatim
from wishbone.module.input.redis import GROUP
from wishbone.module.input.redis import Redis as RedisInput
from wishbone.module.output.redis import Redis as RedisOutput
from wishbone.module.via.ends import Backlog, Link, Receiver, Sender
from wishbone.transport.redis import Server


class RedisSender(Sender, RedisOutput):  # type: ignore[misc]
    def __init__(self, actor_config: ActorConfig, link: Link) -> None:
        super().__init__(actor_config, link, url=link.url, stream=verbatim(link.name))
        self._knows_server = False

    def backlog(self) -> Backlog:
        if not self._knows_server:
            self._warn_if_forgetful()
        return _backlog(self.server, self.link)

    def _warn_if_forgetful(self) -> None:
        with self.server.guard(), suppress(self.server.library.ResponseError):
            if not self.server.client.info("persistence").get("aof_enabled", True):
                self.log.warning(f"{self.server.address} has appendonly off, so a restart of it loses events.")
        self._knows_server = True


class RedisReceiver(Receiver, RedisInput):
    # Few, so that each worker gets its share.
    entries_per_read = 4

    def __init__(self, actor_config: ActorConfig, link: Link) -> None:
        timeout = min(link.claim_after, 10)
        super().__init__(
            actor_config, link, url=link.url, stream=link.name, claim_after=link.claim_after, timeout=timeout
        )

    def start(self) -> None:
        self.consumer_name = self.stage.store.identity_or_random() + self.stage.instance.suffix

    def backlog(self) -> Backlog:
        return _backlog(self.server, self.link)

    @property
    def is_full(self) -> bool:
        return self.has_too_many_events or super().is_full

    def acknowledge(self, pipeline: Any, ids: list[bytes]) -> None:
        # First, or a crash in between would leave an entry that nobody reads.
        pipeline.xdel(self.link.name, *ids)
        super().acknowledge(pipeline, ids)


def _backlog(server: Server, link: Link) -> Backlog:
    with server.guard():
        pipeline = server.client.pipeline(transaction=False).xlen(link.name).xpending(link.name, GROUP)
        length, taken = pipeline.execute(raise_on_error=False)
        if isinstance(length, Exception):
            raise length
        if isinstance(taken, Exception):
            # Now, since a worker could not make it once we have filled the memory.
            server.ensure_group(link.name, GROUP, "0")
            return Backlog(length, length)
    return Backlog(max(length - taken["pending"], 0), length)
