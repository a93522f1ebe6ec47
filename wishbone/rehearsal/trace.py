"""Follows one event through a pipeline."""

import json
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from wishbone.actor.batch import Batch
from wishbone.actor.errors import WishboneError
from wishbone.actor.event import Event
from wishbone.actor.ports import Output, Port
from wishbone.config.blueprint import Blueprint
from wishbone.rehearsal.rehearsal import Rehearsal
from wishbone.rehearsal.stand_ins import Passage

_BOOKKEEPING = "uuid", "uuid_previous", "ttl", "timestamp", "errors"


class Trace:
    def __init__(self, blueprint: Blueprint) -> None:
        self._rehearsal = Rehearsal(blueprint, time.time())
        self._lines: list[str] = []
        # By module and UUID, the events that it has taken.
        self._taken: dict[tuple[str, str], dict[str, str]] = {}

    def follow(self, queue: str | None, fields: dict[str, Any]) -> list[str]:
        rehearsal = self._rehearsal
        for name, port in rehearsal.ports.items():
            is_own = not name.startswith("_") and not port.is_telemetry
            if is_own and (port.is_routed or port.name != "_success"):
                port.observers.append(partial(self._on_sent if isinstance(port, Output) else self._on_taken, port))
        for name, sink in rehearsal.sinks.items():
            sink.observers.append(partial(self._on_delivered, name))
        with rehearsal:
            rehearsal.send(queue or self._only_entrance(), fields)
            if rehearsal.router.books.waiting:
                self._lines.append("A module holds the event; this is what it does when the router stops:")
        reasons = [reason for reason in rehearsal.router.books.dropped if not reason.startswith("unrouted")]
        self._lines += [f"Dropped: {reason}" for reason in reasons]
        return list(map(rehearsal.router.stage.secrets.hide, self._lines))

    def _only_entrance(self) -> str:
        router = self._rehearsal.router
        routed = (source for source, _ in router.routes if source.module in router.inputs)
        entrances = list(dict.fromkeys(str(source) for source in routed if not source.name.startswith("_")))
        if len(entrances) != 1:
            raise WishboneError(
                f"say with --queue where the event starts, such as {' or '.join(entrances) or 'a.inbox'}"
            )
        return entrances[0]

    def _on_taken(self, port: Port, batch: Batch) -> None:
        self._taken |= {(port.module.name, event.uuid): _leaves_of(event) for event in batch}

    def _on_sent(self, port: Port, batch: Batch) -> None:
        module = port.module.name
        for event in batch:
            if port.name == "_failed":
                _, kind, message = event.errors[module]
                kind = kind.removeprefix("<class '").removesuffix("'>")
                self._lines.append(f"{module} fails it: {kind}: {message}")
            if port.is_routed or port.name != "_failed":
                targets = ", ".join(str(queue.port) for queue in port.queues) or "nowhere, so it is dropped"
                self._lines.append(f"{port} -> {targets}" + " (not run)" * isinstance(port.module, Passage))
                lineage = (self._taken.get((module, uuid)) for uuid in [event.uuid, *event.get("uuid_previous")[::-1]])
                self._lines += _changes(next(filter(None, lineage), {}), _leaves_of(event))

    def _on_delivered(self, name: str, batch: Batch) -> None:
        self._lines += [f"{name} would deliver {_as_text(value)}" for value in batch.payloads]


def _leaves_of(event: Event) -> dict[str, str]:
    native = event.to_native()
    fields = {name: value for name, value in native.items() if name == "data" or (value and name not in _BOOKKEEPING)}
    return dict(leaf for name, value in fields.items() for leaf in _leaves(name, value))


def _leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and (value or path.startswith("tmp")):
        for key, item in value.items():
            yield from _leaves(f"{path}.{key}", item)
    else:
        yield path, _as_text(value)


def _changes(before: dict[str, str], after: dict[str, str]) -> list[str]:
    gone = [f"    - {path}: {text}" for path, text in before.items() if after.get(path) != text]
    return gone + [f"    + {path}: {text}" for path, text in after.items() if before.get(path) != text]


def _as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
