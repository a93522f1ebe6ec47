import re
import time
from itertools import cycle

import jsonpath

from costs.cases import case, custom, output, step
from costs.shapes import KEYS, LINES, MILLION, RECORDS, SMALL
from wishbone import Blueprint


@case("flow.funnel", step("flow.funnel"))
def _(items):
    yield from items


@case("flow.fanout", step("flow.fanout"), queues="abc")
def _(items):
    for item in items:
        yield from (item, item, item)


@case("flow.roundrobin", step("flow.roundrobin"), queues="abc")
def _(items):
    for item, _queue in zip(items, cycle("abc")):
        yield item


@case("flow.gate", step("flow.gate", start_date="2020-01-01"))
def _(items):
    for item in items:
        if time.time() > 1.6e9:
            yield item


@case(
    "flow.switch",
    step("flow.switch", outgoing="{{ 'bad' if data.status >= 400 else 'outbox' }}"),
    queues=["bad", "outbox"],
)
def _(items):
    queues = {"bad": True, "outbox": True}
    for item in items:
        if queues["bad" if item["status"] >= 400 else "outbox"]:
            yield item


@case("flow.filter: when", step("flow.filter", when="{{ data.status >= 400 and data.total > 50 }}"))
def _(items):
    for item in items:
        if item["status"] >= 400 and item["total"] > 50:
            yield item


@case("flow.filter: regex", step("flow.filter", regex=r" 5\d\d "), on=LINES)
def _(lines):
    search = re.compile(r" 5\d\d ").search
    for line in lines:
        if search(line):
            yield line


@case("flow.filter: jsonpath, against its library", step("flow.filter", jsonpath="$.items[?(@.count > 4)]"))
def _(items):
    match = jsonpath.compile("$.items[?(@.count > 4)]").match
    for item in items:
        if match(item):
            yield item


def _rules(count):
    templates = [{"queue": f"{{{{ 'outbox' if data.id % 997 == {number} }}}}"} for number in range(count)]
    tests = [eval(f"lambda data: data['id'] % 997 == {number}") for number in range(count)]

    @case(f"flow.queueselect: {count} rule(s)", step("flow.queueselect", templates=templates))
    def _(items):
        for item in items:
            for test in tests:
                if test(item):
                    yield item


for _count in 1, 20, 200:
    _rules(_count)


for _key, _shapes in ("shop", RECORDS), ("id", KEYS):
    _path = f"data.{_key}"

    @case("flow.dedupe", step("flow.dedupe", key=_path, max_keys=MILLION), on=_shapes)
    def _(items, name=_key):
        seen = {}
        for item in items:
            key, now = item[name], time.time()
            if now - seen.get(key, 0) > 3600:
                seen[key] = now
                yield item

    @case("flow.acknowledge", step("flow.acknowledge", ack_id=_path, max_keys=MILLION), on=_shapes)
    def _(items, name=_key):
        taken = {}
        for item in items:
            if (key := item[name]) not in taken:
                taken[key] = time.time()
                yield {"data": item, "tmp": {"gate": {"ack_id": key}}}["data"]

    _condition = {_path: {"occurrence": 3, "action": "drop", "window": 3600}}

    @case("flow.count", step("flow.count", conditions=_condition, max_keys=MILLION), on=_shapes)
    def _(items, name=_key):
        counts = {}
        for item in items:
            key, now = item[name], time.time()
            opened, hits = counts.get(key) or (now, 0)
            counts[key] = (opened, hits + 1) if now - opened < 3600 else (now, 1)
            if hits < 3:
                yield item

    @case(
        "flow.throttle",
        step("flow.throttle", key=_path, limit=5, window=3600, excess="drop", max_keys=MILLION),
        on=_shapes,
    )
    def _(items, name=_key):
        windows = {}
        for item in items:
            key, now = item[name], time.time()
            opened, passed = windows.get(key) or (now, 0)
            if passed < 5 or now - opened > 3600:
                windows[key] = opened, passed + 1
                yield item

    @case("flow.fresh", step("flow.fresh", key=_path, max_keys=MILLION), on=_shapes)
    def _(items, name=_key):
        heard = {}
        for item in items:
            heard[item[name]] = time.time()
            yield item


for _count in 50, 500:

    def _side_by_side(source, sink, count=_count):
        """Events expire after 254 modules, so these are in five chains that each get a fifth."""
        blueprint = Blueprint()
        for name, entry in ("source", source), ("deal", step("flow.roundrobin")), ("sink", sink):
            blueprint.add(name, **entry)
        blueprint.route("source.outbox -> deal.inbox")
        for number in range(count):
            blueprint.add(f"m{number}", "process.modify", {"expressions": [{"set": [number, "data.step"]}]})
            blueprint.route((f"m{number - 5}.outbox" if number >= 5 else f"deal.q{number}") + f" -> m{number}.inbox")
        for number in range(count - 5, count):
            blueprint.route(f"m{number}.outbox -> sink.inbox")
        return blueprint

    @custom(f"{_count} modules", lambda _, make=_side_by_side: make, on=SMALL, is_compared=False)
    def _(items, count=_count):
        steps = [lambda data, number=number: {**data, "step": number} for number in range(count // 5)]
        for item in items:
            for one in steps:
                item = one(item)
            yield item


@output("output.null", step("output.null"), on=SMALL)
@output("output.throughput", step("output.throughput"), on=SMALL)
@output("output.reload", step("output.reload"), on=SMALL)
def _(items):
    yield from items
