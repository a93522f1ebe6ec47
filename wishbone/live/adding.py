"""Adds up what is seen of several instances."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from wishbone.actor.books import Totals
from wishbone.live.picture import ModulePicture, Picture, RoutePicture
from wishbone.live.tables import Tables
from wishbone.router.metrics import Counts

T = TypeVar("T")

_FROM_BAD_TO_GOOD = ["retrying", "slow", "blocked", "ok"]
_RECENT_FAILURES = 10


def add_pictures(pictures: list[Picture]) -> Picture:
    """The first is the one with every module."""
    failures = [failure for picture in pictures for failure in picture.failures]
    modules = _by_key({module.name: module for module in picture.modules} for picture in pictures)
    routes = _by_key({route.name: route for route in picture.routes} for picture in pictures)
    return replace(
        pictures[0],
        time=max(picture.time for picture in pictures),
        modules=list(map(_add_modules, modules.values())),
        order=list(dict.fromkeys(name for picture in pictures for name in picture.order)),
        routes=list(map(_add_routes, routes.values())),
        books=add_counts(picture.books for picture in pictures),
        failures=sorted(failures, key=lambda failure: -failure.time)[:_RECENT_FAILURES],
    )


def of_the_dead(picture: Picture) -> Picture:
    """Keep only the counts that must never fall."""
    return replace(
        picture,
        modules=[replace(module, state="ok", trouble="") for module in picture.modules],
        routes=[replace(route, waiting=0, capacity=0) for route in picture.routes],
        books=picture.books | {"waiting": 0},
    )


def add_tables(tables: list[Tables]) -> Tables:
    queues, progress = _by_key(one.queues for one in tables), _by_key(one.progress for one in tables)
    return Tables(
        Totals(*(one.books for one in tables)),
        {name: Counts(*map(sum, zip(*counts, strict=True))) for name, counts in queues.items()},
        {name for one in tables for name in one.full_queues},
        {label: add_counts(rows) for label, rows in _by_key(one.counters for one in tables).items()},
        # Each counts the files that the others took as read.
        {name: min(parts) for name, parts in progress.items()},
    )


def add_counts(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    return {name: sum(numbers) for name, numbers in _by_key(counts).items()}


def _add_modules(replicas: list[ModulePicture]) -> ModulePicture:
    worst = min(replicas, key=lambda module: _FROM_BAD_TO_GOOD.index(module.state))
    return replace(worst, failed=sum(module.failed for module in replicas))


def _add_routes(replicas: list[RoutePicture]) -> RoutePicture:
    fields = "waiting", "capacity", "taken", "dropped"
    return replace(replicas[0], **{name: sum(getattr(route, name) for route in replicas) for name in fields})


def _by_key(mappings: Iterable[Mapping[str, T]]) -> dict[str, list[T]]:
    gathered = defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            gathered[key].append(value)
    return gathered
