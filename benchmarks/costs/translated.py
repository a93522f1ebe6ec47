"""One action of a Flows recipe, or one filter of an Octopus file, between a source and a sink of ours."""

import hashlib
import json
import re
from datetime import UTC, datetime

import yaml
from data import WORK

from costs.cases import custom
from costs.shapes import LINES, RECORDS
from wishbone import load
from wishbone.config.blueprint import ModuleEntry


def _with_our_ends(path, text):
    def make(source, sink):
        path.write_text(text)
        blueprint = load(str(path))
        routes = [entry.ends() for entry in blueprint.routingtable]
        for name in [name for name in blueprint.modules if name.startswith(("first", "last"))]:
            if not any(route.target == name for route in routes):
                blueprint.modules[name] = ModuleEntry(**source)
            else:
                is_end = not any(route.source == name for route in routes)
                blueprint.modules[name] = ModuleEntry(**sink) if is_end else ModuleEntry("flow.funnel")
        return blueprint

    return lambda _: make


def action(kind, on=LINES, given=None, **keys):
    middle = "".join(f"{key} = {value}\n" for key, value in keys.items())
    text = f"[first]\ntype = readfile\ninput = x\n[it]\ntype = {kind}\ninput = first\n{middle}"
    text += "[last]\ntype = log\ninput = it\n"
    return custom(f"Flows: {kind}", _with_our_ends(WORK / "costs.ini", text), on=on, given=given)


def node(plugin, value, /, on=RECORDS[::2], is_compared=True, **keys):
    nodes = {
        "first": {"plugin": "source.random", "flow": "-> it"},
        "it": {"plugin": f"filter.{plugin}", "flow": "first -> last", **keys},
        "last": {"plugin": "sink.log", "flow": "it ->"},
    }

    def events(items):
        now = datetime.now(UTC)
        return [{"timestamp": now, "name": item["shop"], "value": value(item)} for item in items]

    build = _with_our_ends(WORK / "costs.yaml", yaml.safe_dump(nodes))
    return custom(f"Octopus: filter.{plugin}", build, on=on, given=events, is_compared=is_compared)


@action("filter", regex=" 404 ")
def _(lines):
    search = re.compile(" 404 ").search
    for line in lines:
        if search(line):
            yield line


@action("substring", subtype="split", separator="0", item=2)
def _(lines):
    for line in lines:
        yield line.split("0")[1]


@action("hash")
def _(lines):
    for line in lines:
        yield hashlib.md5(line.encode()).hexdigest()


@action("check_if", on=LINES[:1], given=lambda lines: [line[:6] for line in lines], operation=">", limit=100)
def _(lines):
    for line in lines:
        value, *rest = line.split(";")
        if (number := int(value)) > (int(rest[0]) if rest else 100):
            yield str(number)


@action("count", on=LINES[:1])
def _(lines):
    for number, _line in enumerate(lines, 1):
        yield str(number)


@action("buffer", regex_new_buffer=" 200 ")
def _(lines):
    search, group = re.compile(" 200 ").search, []
    for line in lines:
        if group and search(line):
            yield "".join(group)
            group = []
        group.append(line)
    yield "".join(group)


@node("jsonpath", lambda item: item["total"], filter="$.events[?(@.value > 250 and @.name != 'x')]")
def _(events):
    for event in events:
        if event["value"] > 250 and event["name"] != "x":
            yield event


@node("format", lambda item: item["total"], value="{name} took {value:.1f}")
def _(events):
    for event in events:
        yield {**event, "value": "{name} took {value:.1f}".format_map(event)}


@node("jinja", lambda item: item["total"], template="{% if event.value > 250 %}{{ event.name }} is high{% endif %}")
def _(events):
    for event in events:
        if event["value"] > 250:
            yield {**event, "value": f"{event['name']} is high".strip()}


@node("serialize", lambda item: item, on=RECORDS, format="json")
def _(events):
    for event in events:
        yield {**event, "value": json.dumps(event["value"])}


@node("deserialize", json.dumps, on=RECORDS, format="json")
def _(events):
    for event in events:
        yield {**event, "value": json.loads(event["value"])}
