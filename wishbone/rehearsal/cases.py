"""Reads and runs a file of test cases."""

import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from difflib import ndiff
from typing import Any, NamedTuple
from unittest.mock import patch

import msgspec
from msgspec import Struct

from wishbone.actor.arguments import Seconds
from wishbone.actor.errors import WishboneError
from wishbone.actor.event import Event
from wishbone.actor.filters import to_datetime
from wishbone.config.convert import Converter
from wishbone.config.document import read_document
from wishbone.config.formats import load
from wishbone.config.problems import ConfigError, Place, Problem
from wishbone.rehearsal.rehearsal import Rehearsal

_ABSENT = "<absent>"


class Step(Struct):
    send: str | None = None
    expect: str | None = None
    advance: Seconds | None = None
    data: list[Any] | None = None
    events: list[dict[str, Any]] | None = None

    @property
    def fields(self) -> list[dict[str, Any]]:
        return [{"data": data} for data in self.data] if self.data is not None else self.events or []

    def mistake(self) -> str | None:
        if [self.send, self.expect, self.advance].count(None) != 2:
            return "a step has one of send, expect and advance"
        if [self.data, self.events].count(None) != 1 + (self.advance is not None):
            return "send and expect each need a list, as data or as events; advance takes none"
        return None


class Case(Struct):
    name: str
    steps: list[Step]
    start: str | None = None
    environment: dict[str, str] = {}


class Suite(Struct):
    tests: list[Case]
    config: str | list[str] | None = None
    environment: dict[str, str] = {}


class Outcome(NamedTuple):
    file: str
    name: str
    seconds: float
    failure: str | None


def run_file(path: str) -> Iterator[Outcome]:
    content, root, problems = read_document(path)
    if isinstance(content, dict) and "routingtable" in content:
        raise ConfigError([Problem(root, "this is a pipeline; give the file with its cases, such as orders.test.yaml")])
    converter = Converter()
    suite: Suite = converter.value(content, Suite, ())
    problems += root.problems(converter.errors)
    for number, case in enumerate(suite.tests if suite else ()):
        mistakes = enumerate(step.mistake() for step in case.steps)
        problems += [Problem(root.at("tests", number, "steps", at), said) for at, said in mistakes if said]
        if not any(step.expect for step in case.steps):
            problems.append(Problem(root.at("tests", number), "this test expects nothing"))
    if suite and not suite.config and ".test." not in os.path.basename(path):
        problems.append(Problem(root, "give config, or name this file after it, as in orders.test.yaml"))
    if problems:
        raise ConfigError(problems)
    names = suite.config or re.sub(r"\.test(?=\.[^.]*$)", "", os.path.basename(path))
    configs = [os.path.join(os.path.dirname(path), one) for one in ([names] if isinstance(names, str) else names)]
    for number, case in enumerate(suite.tests):
        started = time.perf_counter()
        with patch.dict(os.environ, suite.environment | case.environment):
            failure = _run_case(configs, case, root.at("tests", number))
        yield Outcome(path, case.name, time.perf_counter() - started, failure)


def _run_case(configs: list[str], case: Case, place: Place) -> str | None:
    try:
        epoch = to_datetime(case.start).timestamp() if case.start else None
    except ValueError:
        raise ConfigError([Problem(place.at("start"), "start is a time such as 2027-03-01 18:30")]) from None
    rehearsal, at = Rehearsal(load(*configs), epoch), place
    seen: dict[str, list[Event]] = defaultdict(list)
    expected = {step.expect: index for index, step in enumerate(case.steps) if step.expect}
    with rehearsal:
        try:
            for name, index in expected.items():
                at = place.at("steps", index)
                rehearsal.observe(name, seen[name].extend)
            for index, step in enumerate(case.steps):
                at = place.at("steps", index)
                if difference := _take(step, rehearsal, seen):
                    return f"{at}: {difference}"
        except WishboneError as error:
            raise ConfigError([Problem(at, str(error))]) from None
        if unexpected := [name for name in rehearsal.router.books.failed_at if f"{name}._failed" not in expected]:
            return "\n".join([f"{place}: nothing expects the failures of {unexpected[0]}", *_failures(rehearsal)])
    return None


def _take(step: Step, rehearsal: Rehearsal, seen: dict[str, list[Event]]) -> str | None:
    if step.advance is not None:
        rehearsal.advance(step.advance)
    for fields in step.fields if step.send else ():
        rehearsal.send(step.send or "", fields)
    if not step.expect:
        return None
    events, wanted = seen[step.expect].copy(), step.fields
    seen[step.expect].clear()
    paths = [*wanted, *[wanted[-1] if wanted else ["data"]] * len(events)]
    got = [{path: event.get(path, _ABSENT) for path in some} for event, some in zip(events, paths, strict=False)]
    plain = [msgspec.to_builtins(side, str_keys=True, enc_hook=repr) for side in (wanted, got)]
    if plain[0] == plain[1]:
        return None
    shown = ([one["data"] for one in side] if step.data is not None else side for side in plain)
    texts = [json.dumps(side, indent=2, sort_keys=True, ensure_ascii=False).splitlines() for side in shown]
    lines = [line for line in ndiff(texts[0], texts[1]) if not line.startswith("?")]
    lines += _failures(rehearsal)
    return "\n".join([f"{step.expect} had {len(got)} event(s); - is expected, + is what came", *lines])


def _failures(rehearsal: Rehearsal) -> list[str]:
    return [f"An event failed at {queue}: {error}" for _, queue, error, _ in rehearsal.router.books.recent_failures]
