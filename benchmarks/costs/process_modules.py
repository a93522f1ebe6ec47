import re
import time
from datetime import UTC, datetime
from itertools import groupby
from uuid import uuid4

import msgspec
from data import WORK

from costs.cases import case, step
from costs.shapes import KEYS, LINES, MILLION, RECORDS, SMALL
from wishbone.config.blueprint import FunctionEntry

_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
_LINE = r"(?P<id>\d+) (?P<status>\d+) (?P<text>.*)"


def modify(expression, operands, **options):
    return case(
        f"process.modify: {expression}", step("process.modify", expressions=[{expression: operands}]), **options
    )


@modify("set", ["web", "data.customer.channel"])
def _(items):
    for item in items:
        yield {**item, "customer": {**item["customer"], "channel": "web"}}


@modify("copy", ["data.customer.name", "data.name", "nobody"], on=SMALL)
def _(items):
    for item in items:
        yield {**item, "name": item["customer"].get("name", "nobody")}


@modify("delete", ["data.note"], on=SMALL)
def _(items):
    for item in items:
        del (item := item.copy())["note"]
        yield item


@modify("add_item", ["seen", "data.labels"], on=SMALL)
def _(items):
    for item in items:
        yield {**item, "labels": [*item["labels"], "seen"]}


@modify("uppercase", ["data.note"])
def _(items):
    for item in items:
        yield {**item, "note": item["note"].upper()}


@modify("extract", ["data", _LINE, "data"], on=LINES)
def _(lines):
    match = re.compile(_LINE).match
    for line in lines:
        yield match(line).groupdict()


@modify("replace", [r"\s+", "_", "data.note"], on=SMALL)
def _(items):
    replace = re.compile(r"\s+").sub
    for item in items:
        yield {**item, "note": replace("_", item["note"])}


@modify("join", ["data.labels", ",", "data.labels"], on=SMALL)
def _(items):
    for item in items:
        yield {**item, "labels": ",".join(item["labels"])}


@modify("merge", ["data.shop", "data.note", "data.note"], on=SMALL)
def _(items):
    for item in items:
        yield {**item, "note": item["shop"] + item["note"]}


@modify("template", ["data.note", "{shop}: {total:.1f} by {customer[name]}", "data"], on=SMALL)
def _(items):
    for item in items:
        yield {**item, "note": "{shop}: {total:.1f} by {customer[name]}".format_map(item)}


@modify("time", ["data.at", "YYYY-MM-DD HH:mm:ss"], on=SMALL, is_compared=False)
def _(items):
    for item in items:
        yield {**item, "at": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")}


@case(
    "process.modify: a note in tmp",
    step("process.modify", expressions=[{"set": ["{{ data.id }}", "tmp.order.id"]}]),
    on=SMALL,
)
def _(items):
    for item in items:
        event = {"data": item, "tmp": {"order": {"id": item["id"]}}}
        yield event["data"]


@case(
    "module functions",
    step("flow.funnel") | {"functions": {"inbox": ["lower"]}},
    sections={
        "module_functions": {"lower": FunctionEntry("lowercase", {"source": "data.note", "destination": "data.note"})}
    },
    on=SMALL,
)
def _(items):
    for item in items:
        yield {**item, "note": item["note"].lower()}


@case("process.decode", step("process.decode"), given=lambda items: [_encode(item).decode() for item in items])
def _(texts):
    for text in texts:
        yield _decode(text)


@case("process.encode", step("process.encode"))
def _(items):
    for item in items:
        yield _encode(item).decode()


@case("process.parse", step("process.parse", regex=_LINE, types={"id": "int", "status": "int"}), on=LINES)
def _(lines):
    search = re.compile(_LINE).search
    for line in lines:
        record = search(line).groupdict()
        record["id"], record["status"] = int(record["id"]), int(record["status"])
        yield record


@case("process.split", step("process.split", field="data.items"))
def _(items):
    for item in items:
        for part in item["items"]:  # noqa: UP028
            yield part


@case("process.counter", step("process.counter"), on=SMALL)
def _(items):
    for number, _item in enumerate(items, 1):
        yield number


@case("process.multiline", step("process.multiline", start=r"^\d+ 200"), on=LINES)
def _(lines):
    search, record = re.compile(r"^\d+ 200").search, []
    for line in lines:
        if record and search(line):
            yield "\n".join(record)
            record = []
        record.append(line)
    yield "\n".join(record)


@case("process.combine", step("process.combine", key="status", aggregate={"total": "max"}))
def _(items):
    for status, run in groupby(items, lambda item: item["status"]):
        yield {"status": status, "total": max(item["total"] for item in run)}


for _key, _shapes in ("shop", RECORDS), ("id", KEYS):
    _step = step("process.aggregate", key=f"data.{_key}", value="data.total", window=10**9, max_keys=MILLION)

    @case("process.aggregate", _step, on=_shapes, is_compared=False)
    def _(items, name=_key):
        totals = {}
        for item in items:
            key, value = item[name], item["total"]
            if (total := totals.get(key)) is None:
                totals[key] = [1, value, value, value]
            else:
                total[:] = total[0] + 1, total[1] + value, min(total[2], value), max(total[3], value)
        for key, (count, whole, least, most) in totals.items():
            yield {
                "key": key,
                "start": 0,
                "end": 1,
                "count": count,
                "sum": whole,
                "min": least,
                "max": most,
                "average": whole / count,
            }


def _bulks(items):
    """A bulk holds whole events."""
    for at in range(0, len(items), 100):
        yield [
            {
                "data": item,
                "uuid": str(uuid4()),
                "timestamp": time.time(),
                "ttl": 254,
                "tmp": {},
                "errors": {},
                "tags": [],
            }
            for item in items[at : at + 100]
        ]


case("process.pack", step("process.pack"), is_compared=False)(_bulks)


@case("process.pack and process.unpack", step("process.pack"), step("process.unpack"))
def _(items):
    for bulk in _bulks(items):
        for member in bulk:
            yield member["data"]


_ACTION = """
from flows.Actions.Action import Action

class Shout(Action):
    def on_input_received(self, action_input=None):
        self.send_message(action_input.message.upper())
"""
WORK.mkdir(exist_ok=True)
(WORK / "ShoutAction.py").write_text(_ACTION)


class _Message:
    def __init__(self, event, message, sender):
        self.file_system_event, self.message, self.sender = event, message, sender


@case("process.action", step("process.action", action=f"{WORK}/ShoutAction.py:Shout"), on=LINES)
def _(lines):
    sent = []

    def on_input_received(action_input):
        sent.append(action_input.message.upper())

    for line in lines:
        on_input_received(_Message(None, line, ""))
        yield sent.pop()
