"""A pipeline as plain data. Every way to describe one ends here."""

import os
from collections.abc import Callable
from hashlib import blake2b
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from wishbone.actor.arguments import Period, Positive
from wishbone.actor.queue import Overflow
from wishbone.config.convert import Converter
from wishbone.config.problems import Place, Problem

# These say where a job runs, and not what it does.
_PLACEMENT = ("state", "via", "claim_after")


class ModuleEntry(Struct):
    # A component's name, `./file.py:name`, or in Python a class or function.
    module: Any
    arguments: dict[str, Any] = {}
    description: str = ""
    protocol: str | None = None
    functions: dict[str, list[str]] = {}
    retries: Annotated[int, Meta(ge=0)] | None = None
    keep_failed: bool = True
    # Wishbone 3 files may have it; it never had an effect.
    event: bool = False
    # The URL of a Redis, or `local`.
    state: str | None = None


class ProtocolEntry(Struct):
    protocol: Any
    arguments: dict[str, Any] = {}


class FunctionEntry(Struct):
    function: Any
    arguments: dict[str, Any] = {}


class Ends(NamedTuple):
    source: str
    source_queue: str
    target: str
    target_queue: str

    @property
    def sender(self) -> str:
        """The name of the module that writes this route to its broker."""
        source = self.source + f"/{self.source_queue}" * (self.source_queue != "outbox")
        return f"send:{source}:{self.target}" + f"/{self.target_queue}" * (self.target_queue != "inbox")

    @property
    def receiver(self) -> str:
        return "receive" + self.sender.removeprefix("send")

    def __str__(self) -> str:
        return "{}.{} -> {}.{}".format(*self)


class RouteEntry(Struct):
    route: str
    size: Positive | None = None
    overflow: Overflow = "block"
    # The URL of a broker.
    via: str | None = None
    claim_after: Period | None = None

    def ends(self) -> Ends | None:
        source, _, target = self.route.partition("->")
        sides = source.strip().split("."), target.strip().split(".")
        return Ends(*sides[0], *sides[1]) if all(len(side) == 2 and all(side) for side in sides) else None


class Blueprint(Struct):
    """Modules, their arguments, and the routes between their queues.

    An entry is None where it was too wrong to read. The router reports `problems` together
    with those that it finds itself.
    """

    name: str | None = None
    modules: dict[str, ModuleEntry | None] = {}
    routingtable: list[RouteEntry | None] = []
    protocols: dict[str, ProtocolEntry | None] = {}
    module_functions: dict[str, FunctionEntry | None] = {}
    template_functions: dict[str, FunctionEntry | None] = {}
    root: Place = field(default_factory=Place)
    problems: list[Problem] = []
    # From another system's file: its graph as text, and the log level that its users expect.
    outline: str = ""
    loglevel: int = 6

    def add(
        self, name: str, module: str | Callable[..., Any], arguments: dict[str, Any] | None = None, **options: Any
    ) -> None:
        """Add a module. The options are those that stand beside `module` in a bootstrap file."""
        if name in self.modules:
            self.problems.append(Problem(self.root.at("modules", name), f"there is already a module {name!r}"))
        entry = {"module": module, "arguments": arguments, **options}
        self.modules[name] = self.read(entry, ModuleEntry, "modules", name)

    def route(self, route: str, **options: Any) -> None:
        """Add a route such as `read.outbox -> write.inbox`, with the options of a bootstrap file."""
        self.routingtable.append(
            self.read({"route": route, **options}, RouteEntry, "routingtable", len(self.routingtable))
        )

    @property
    def folder(self) -> str:
        """Where code and rule files are."""
        return os.path.dirname(os.path.abspath(self.root.file)) if self.root.file else os.getcwd()

    @property
    def pipeline(self) -> str:
        """A name that is the same on each host."""
        return self.name or os.path.splitext(os.path.basename(self.root.file))[0] or "wishbone"

    def route_ends(self) -> dict[str, RouteEntry]:
        """Return, by name, the modules that routes with `via` bring."""
        carried = [(entry, ends) for entry in self.routingtable if entry and entry.via and (ends := entry.ends())]
        return {name: entry for entry, ends in carried for name in (ends.sender, ends.receiver)}

    def file_inputs(self) -> dict[str, ModuleEntry]:
        names = "input.file", "wishbone.module.input.file"
        return {name: entry for name, entry in self.modules.items() if entry and entry.module in names}

    def fingerprint(self) -> str:
        """Return a digest that changes when any resolved value does."""
        modules = {name: _without_placement(entry) for name, entry in self.modules.items()}
        routes = list(map(_without_placement, self.routingtable))
        parts = modules, routes, self.protocols, self.module_functions, self.template_functions
        try:
            encoded = msgspec.json.encode(parts, enc_hook=_name_of)
        except UnicodeEncodeError:
            # JSON has no form for a path or variable that is not UTF-8.
            encoded = ascii(parts).encode()
        return blake2b(encoded, digest_size=16).hexdigest()

    def read(self, value: Any, annotation: Any, *keys: str | int) -> Any:
        """Convert a part of the description, and note its mistakes."""
        converter = Converter()
        converted = converter.value(value, annotation, keys)
        self.problems += self.root.problems(converter.errors)
        return converted


def _without_placement(entry: Struct | None) -> dict[str, Any] | None:
    if entry is None:
        return None
    return {name: value for name, value in msgspec.structs.asdict(entry).items() if name not in _PLACEMENT}


def _name_of(value: object) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))
