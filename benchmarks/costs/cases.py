"""The list of cases. Each is a bare loop, as a generator over the events' data, and what does the same in a router."""

from collections.abc import Callable
from typing import NamedTuple

from costs.shapes import RECORDS
from wishbone import Blueprint, InputModule, OutputModule

CASES = []
_CONTAINERS = {dict, list}


class Case(NamedTuple):
    name: str
    # Given the data, it prepares; and returns a function that makes a blueprint from a source and a sink.
    build: Callable
    bare: Callable
    shapes: tuple
    # Turns the shape's data into what the case takes.
    given: Callable | None
    # Whether the sink must get what the bare loop yields.
    is_compared: bool
    does_io: bool


class Feed(InputModule):
    def __init__(self, actor_config, batches):
        super().__init__(actor_config)
        self._batches = batches

    def run(self):
        for batch in self._batches():
            self.emit(batch)


class Collect(OutputModule):
    def __init__(self, actor_config, into):
        super().__init__(actor_config)
        self._into = into

    def consume_batch(self, batch):
        self._into(batch.payloads)


def step(name, protocol=None, **arguments):
    return {"module": name, "arguments": arguments, "protocol": protocol}


def chain_of(entries, queues=("outbox",), **sections):
    """Of the last but one, `queues` lead to the last."""
    blueprint = Blueprint(**sections)
    for number, entry in enumerate(entries):
        blueprint.add(f"m{number}", **entry)
        for queue in () if not number else queues if number == len(entries) - 1 else ["outbox"]:
            blueprint.route(f"m{number - 1}.{queue} -> m{number}.inbox")
    return blueprint


def custom(name, build, *, on=RECORDS, given=None, is_compared=True, does_io=False):
    def add(bare):
        CASES.append(Case(name, build, bare, on, given, is_compared, does_io))
        return bare

    return add


def case(name, *steps, queues=("outbox",), sections={}, **options):
    """The steps stand between the source and the sink."""
    return custom(name, lambda _: lambda source, sink: chain_of([source, *steps, sink], queues, **sections), **options)


def output(name, last, **options):
    return custom(name, lambda _: lambda source, _sink: chain_of([source, last]), is_compared=False, **options)


def source(name, make_steps, **options):
    """`make_steps` is given the data, to put it where the first step reads it."""

    def build(items):
        steps = make_steps(items)
        return lambda _source, sink: chain_of([*steps, sink])

    return custom(name, build, **options)


def private(value):
    """The copy that a bare loop needs to keep a failed event as it entered."""
    copy = value.copy()
    for key, item in value.items() if type(value) is dict else enumerate(value):
        if type(item) in _CONTAINERS:
            copy[key] = private(item)
    return copy
