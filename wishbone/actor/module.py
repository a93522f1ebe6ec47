"""The base class of every module."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, TypeVar

from wishbone.actor.actor import Actor
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.consumer import Consumer
from wishbone.actor.errors import ArgumentError, FieldError
from wishbone.actor.event import Event
from wishbone.actor.hold import Hold
from wishbone.actor.keyed import MAX_KEYS, Keyed
from wishbone.actor.log import Log
from wishbone.actor.paths import parse_path
from wishbone.actor.ports import Input, Output, Port, PortGroup
from wishbone.actor.queue import Queue
from wishbone.actor.snapshots import Snapshots
from wishbone.actor.template import Escape, Template, is_template
from wishbone.actor.timer import Timer
from wishbone.actor.values import MISSING

P = TypeVar("P", bound=Port)


class Module:
    """Declare queues as class attributes, and write `consume` or `consume_batch`.

    The typed constructor, the queues and the docstring are the whole description of a
    module. The constructor only checks and stores its arguments, because `wishbone check`
    calls it too; open files and connections in `start`.
    """

    success_port = Output("Each event that was handled without error.", name="_success")
    failed_port = Output("Each event that failed, as it entered, with `errors.<module>`.", name="_failed")
    logs_port = Output("This module's logs.", name="_logs")
    metrics_port = Output("This module's metrics.", name="_metrics")

    # Whether an event that goes no further counts as delivered rather than dropped.
    delivers: ClassVar[bool] = False
    # Whether `protocol` in the bootstrap file names a decoder or an encoder, and which one by default.
    protocol_kind: ClassVar[str | None] = None
    default_protocol: ClassVar[str | None] = None
    # Whether the router keeps running for this module after the inputs have ended.
    is_serving: ClassVar[bool] = False
    # Whether it uses servers or files, although it is no input or output. Tests and traces then leave it out.
    reaches_outside: ClassVar[bool] = False
    # How events can be lost here, if they can, for `wishbone check` to say.
    may_lose: ClassVar[str] = ""
    # Whether it is an input whose source gives again the events that have not settled.
    reads_again = False
    # Which events must come to the same replica of it. `keyed` state implies all.
    needs_to_see: Literal["all", "whole sources"] | None = None
    # How many batches may be in its hands at once.
    streams = 1
    # If set, `consume_batch` gets as many events as are waiting, up to this number.
    batch_size: int | None = None

    def __init_subclass__(cls) -> None:
        if cls.consume is not Module.consume and cls.consume_batch is not Module.consume_batch:
            raise TypeError(f"{cls.__name__} must have either consume or consume_batch, not both")

    def __init__(self, actor_config: ActorConfig) -> None:
        self.config = actor_config
        self.name = actor_config.name
        self.stage = actor_config.stage
        self.clock = self.stage.clock
        self.log = Log(self)
        self.actor = Actor(self)
        self.consumer = Consumer(self)
        self.ports: dict[str, Port] = {}
        self.timers: list[Timer] = []
        self.snapshots = Snapshots(self)
        self.consumes_singly = type(self).consume_batch is Module.consume_batch
        for attribute, declared in declared_ports(type(self)).items():
            if isinstance(declared, Port):
                self.ports[declared.name] = declared.bind(self)
                setattr(self, attribute, self.ports[declared.name])
            else:
                setattr(self, attribute, type(declared)(declared.doc))

    # What a module may define

    def consume(self, event: Event) -> None:
        """Handle one event. Raising fails it."""
        raise NotImplementedError(f"{type(self).__name__} has no consume method")

    def consume_batch(self, batch: Batch) -> Batch | None:
        """Handle many events at once. Return them as `_success` should see them, if changed."""
        raise NotImplementedError

    def check_routes(self) -> None:
        """Raise ArgumentError if the arguments do not fit the routed queues."""

    def start(self) -> None:
        """Get ready. An error stops the router from starting."""

    def follow_routes(self) -> None:
        """A reload has kept this module, and may have changed its routes. It must not wait."""

    def flush(self) -> None:
        """Pass on whatever is held, now: an input waits for it, or the router is stopping."""

    def counters(self) -> dict[str, dict[str, int]]:
        """Return rows of counts, by label, for `wishbone debug` to show."""
        return {}

    def stop(self) -> None:
        """Close what `start` opened."""

    # What a module may use

    def template(self, source: Any, *keys: str | int, as_text: bool = False, escape: Escape | None = None) -> Template:
        """Compile a `PerEvent` argument. `keys` name it in an error.

        `escape` is applied to each value that comes from the event, to keep it from becoming syntax.
        """
        return self.stage.templates.compile(source, *keys, as_text=as_text, escape=escape)

    def expression(self, source: str, *keys: str | int) -> Template:
        """Compile an argument that must be one expression, since any other text would be true."""
        if not re.fullmatch(r"\{\{(?:(?!\}\}.*\{\{).)*\}\}", source.strip(), re.DOTALL):
            raise ArgumentError(f"{keys[-1]} must be one expression, in {{{{ }}}}", *keys)
        return self.template(source.strip(), *keys)

    def selector(self, source: str, *keys: str | int, required: bool = True) -> Callable[[Batch], Column]:
        """Compile an argument that is a field path or a template into a reader of batches.

        An event without that field fails or, if it is not `required`, gets MISSING.
        """
        if is_template(source):
            template = self.template(source, *keys)
            return template.render_batch if required else partial(template.render_batch, if_absent=MISSING)
        try:
            parse_path(source)
        except FieldError as error:
            raise ArgumentError(str(error), *keys) from None
        return partial(Batch.require if required else Batch.get, path=source)

    def timer(self, callback: Callable[[], object]) -> Timer:
        self.timers.append(Timer(self.actor, self.clock, callback))
        return self.timers[-1]

    def hold(self, events: Event | Batch | None = None) -> Hold:
        hold = Hold(self.actor.turn)
        if events is not None:
            hold.add(events)
        return hold

    def keyed(self, name: str, max_keys: int = MAX_KEYS) -> Keyed[Any]:
        """Return state that survives a restart. Put in its name the arguments that give the keys their meaning."""
        self.snapshots.states.append(Keyed(self, name, max_keys))
        return self.snapshots.states[-1]

    def drop(self, events: Event | Batch, reason: str) -> None:
        """Enter in the books why events go no further."""
        if isinstance(events, Batch):
            self.actor.turn.drop(len(events.healthy()), events.receipt, f"{reason} at {self.name}")
        else:
            self.actor.turn.drop(1, events._record[2].receipt, f"{reason} at {self.name}")

    # What the router uses

    def handler_of(self, port: Input) -> Callable[[Event], object] | None:
        """Return the method that takes a queue's events one by one, or None for whole batches."""
        return getattr(self, f"on_{port.name}", self.consume if self.consumes_singly else None)

    def incoming_queues(self) -> list[Queue]:
        return [queue for port in self.ports.values() if isinstance(port, Input) for queue in port.queues]

    def port(self, name: str, kind: type[P]) -> P:
        """Return a port, making it if the module takes any name of that kind."""
        if name not in self.ports:
            declared = declared_ports(type(self))
            attribute = next(key for key, group in declared.items() if getattr(group, "kind", None) is kind)
            group = getattr(self, attribute)
            self.ports[name] = group[name] = kind(group.doc, name=name).bind(self)
        port = self.ports[name]
        assert isinstance(port, kind)
        return port


class ProcessModule(Module):
    """A module that reads `inbox` and writes `outbox`."""

    inbox = Input("Incoming events.")
    outbox = Output("Outgoing events.")


def declared_ports(module_class: type[Module]) -> dict[str, Port | PortGroup[Any]]:
    """Return a class's queue declarations by attribute, those of its bases first."""
    attributes = {name: value for base in reversed(module_class.__mro__) for name, value in vars(base).items()}
    return {name: value for name, value in attributes.items() if isinstance(value, Port | PortGroup)}
