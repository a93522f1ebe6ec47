"""Makes the modules at the ends of a route with `via`."""

from wishbone.actor.config import ActorConfig, Stage
from wishbone.actor.errors import ArgumentError
from wishbone.config.blueprint import Ends, RouteEntry
from wishbone.module.via.ends import DEFAULT_SIZE, Link, Receiver, Sender

_CLAIM_AFTER = 15


def bridge(entry: RouteEntry, ends: Ends, stage: Stage, *, is_internal: bool) -> tuple[Sender, Receiver]:
    kinds: tuple[type[Sender], type[Receiver]]
    url = entry.via or ""
    if url.startswith(("redis://", "rediss://")):
        from wishbone.module.via.redis import RedisReceiver, RedisSender

        kinds = RedisSender, RedisReceiver
    elif url.startswith(("amqp://", "amqps://")):
        from wishbone.module.via.amqp import AmqpReceiver, AmqpSender

        kinds = AmqpSender, AmqpReceiver
    else:
        raise ArgumentError("via takes a URL such as redis://host/0 or amqp://host")
    stage.secrets.learn(url)
    name = f"wishbone:{stage.pipeline}:{str(ends).replace(' -> ', '->')}"
    link = Link(url, name, entry.size or DEFAULT_SIZE, entry.claim_after or _CLAIM_AFTER, ends.sender, is_internal)
    return kinds[0](ActorConfig(ends.sender, stage), link), kinds[1](ActorConfig(ends.receiver, stage), link)
