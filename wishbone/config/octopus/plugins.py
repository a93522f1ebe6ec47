"""Octopus's plugins, as our modules. An event's data is `{timestamp, name, value}`."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from wishbone.actor.errors import unknown
from wishbone.config.draft import Draft, Ends, Mistake, as_template_text, literal
from wishbone.config.environment import escaped
from wishbone.config.octopus.jsonpath import as_expression
from wishbone.config.octopus.node import REQUIRED, Node

Plugin = Callable[[Draft, Node], Ends]

_NOW = "{{ epoch() | datetime }}"
_LEVELS = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "WARN": 4, "ERROR": 3, "CRITICAL": 2}
_MAX_ROWS_IN_A_RUN = 100_000


def _event(draft: Draft, name: str, value: Any, timestamp: str = _NOW) -> str:
    return draft.set("event", ("data", {"timestamp": timestamp, "name": name, "value": value}))


def _tick(draft: Draft, node: Node, payload: Any = None) -> str:
    schedule = node.schedule()
    return draft.add(
        "", "input.cron" if schedule else "input.generator", (schedule or {"count": 1}) | {"payload": payload}
    )


def random(draft: Draft, node: Node) -> Ends:
    if not str(count := node.take("events", 10)).isdigit():
        raise Mistake("events must be a whole number", "events")
    draft.define("template_functions", "random", "random_float")
    steps = _tick(draft, node, f"{{{{ range({count}) }}}}"), draft.add("each", "process.split")
    return draft.chain(*steps, _event(draft, literal(node.prefix("hub.random")), "{{ random() }}"))


def static(draft: Draft, node: Node) -> Ends:
    value = node.value("value", None if node.has("value") else REQUIRED)
    return draft.chain(_tick(draft, node), _event(draft, node.value("name"), value))


def awair(draft: Draft, node: Node) -> Ends:
    arguments = {
        "access_token": node.value("access_token", variable="AWAIR_ACCESS_TOKEN"),
        "device_id": node.value("device_id", variable="AWAIR_DEVICE_ID"),
        "device_type": node.value("device_type", None, variable="AWAIR_DEVICE_TYPE"),
    }
    return draft.chain(draft.add("", "input.awair", arguments | _polling(node)))


def weatherapi(draft: Draft, node: Node) -> Ends:
    arguments = {
        "access_token": node.value("access_token", variable="WEATHERAPI_TOKEN"),
        "location": node.value("location"),
    }
    return draft.chain(draft.add("", "input.weatherapi", arguments | _polling(node)))


def _polling(node: Node) -> dict[str, Any]:
    return {"prefix": literal(node.prefix()), "base_url": node.value("base_url", None), **node.schedule()}


def _url(scheme: str, user: Any, password: Any, host: Any, port: Any, path: str = "") -> str:
    login = f"{quote(str(user), safe='')}:{quote(str(password or ''), safe='')}@" if user else ""
    return f"{scheme}://{login}{host}:{port}{path}"


def _mqtt_url(node: Node) -> str:
    return _url(
        "mqtt",
        node.take("username", None),
        node.take("password", None),
        node.take("host", "localhost"),
        node.take("port", 1883),
    )


def mqtt_source(draft: Draft, node: Node) -> Ends:
    topics = node.value("topics")
    topics = [topic.strip() for topic in topics.split(",")] if isinstance(topics, str) else topics
    # We reconnect by our own rule.
    node.take("reconnect_interval", None)
    text = draft.define("protocols", "text", "plain", keep_empty=True)
    name = draft.add(
        "",
        "input.mqtt",
        {"url": _mqtt_url(node), "topics": topics, "client_id": node.value("client_id", None)},
        protocol=text,
    )
    value = "{{ data | from_json(data) }}" if node.flag("message_is_json") else "{{ data }}"
    return draft.chain(name, _event(draft, f"{as_template_text(node.prefix())}.{{{{ tmp[{name!r}].topic }}}}", value))


def sqla(draft: Draft, node: Node) -> Ends:
    # Our client runs in a thread, so it wants the ordinary driver.
    node.take("sync", None)
    url = re.sub(r"\+(aiosqlite|asyncpg|aiomysql|asyncmy)(?=://)", "", str(node.value("uri")))
    query = str(node.value("sql")).replace(":", "\\:")
    source = draft.add(
        "", "input.sql", {"url": url, "query": query, "batch_size": _MAX_ROWS_IN_A_RUN, **node.schedule()}
    )
    name, moment = (
        f"{as_template_text(node.prefix())}.{{{{ data.name }}}}",
        "{{ data.timestamp | default(epoch(), true) | datetime }}",
    )
    return draft.chain(source, _event(draft, name, "{{ data.value }}", moment))


def jsonpath(draft: Draft, node: Node) -> Ends:
    if test := as_expression(path := str(node.take("filter"))):
        return draft.chain(draft.add("", "flow.filter", {"when": escaped(f"{{{{ {test} }}}}"), "lenient": True}))
    arguments = {"jsonpath": literal(path), "field": "tmp.run_of_one"}
    return draft.chain(
        draft.set("wrap", ("tmp.run_of_one.events", ["{{ data }}"])), draft.add("", "flow.filter", arguments)
    )


def format_(draft: Draft, node: Node) -> Ends:
    formats = {key: node.take(key, None, also=f"format_{key}") for key in ("name", "value")}
    expressions: list[Any] = [
        {"template": [f"data.{key}", literal(str(text)), "data"]} for key, text in formats.items() if text is not None
    ]
    if node.flag("eval_value"):
        expressions.append({"set": ["{{ data.value | from_literal }}", "data.value"]})
    return draft.chain(draft.add("", "process.modify", {"expressions": expressions}))


def jinja(draft: Draft, node: Node) -> Ends:
    source = escaped(str(node.take("template")))
    for name in "int", "float", "str":
        if re.search(rf"\b{name}\s*\(", source):
            draft.define("template_functions", name, f"to_{name}")
    text = f"{{% set event = data %}}{{% filter trim %}}{source}{{% endfilter %}}"
    return draft.chain(
        draft.set("", ("data.value", text)), draft.add("unless_empty", "flow.filter", {"when": "{{ data.value }}"})
    )


def _coding(direction: str) -> Plugin:
    def plugin(draft: Draft, node: Node) -> Ends:
        if (name := str(node.take("format")).lower()) not in ("json", "yaml"):
            raise Mistake(f"format must be json or yaml, not {name!r}", "format")
        return draft.chain(draft.set("", ("data.value", f"{{{{ data.value | {direction}_{name} }}}}")))

    return plugin


def combine(draft: Draft, node: Node) -> Ends:
    key, functions = str(node.take("key")), node.take("aggregate")
    if not isinstance(functions, dict):
        raise Mistake("aggregate must map fields to functions such as average", "aggregate")
    fields = {field: str(function).lower() for field, function in functions.items()}
    arguments = {
        "field": "data.value",
        "key": literal(key),
        "aggregate": fields,
        "timeout": 1 if node.has_runs else None,
    }
    return draft.chain(
        draft.add("", "process.combine", arguments),
        _event(draft, literal(f"{node.prefix()}.{key}"), "{{ data.value }}"),
    )


def log(draft: Draft, node: Node) -> Ends:
    if (level := str(node.take("level", "INFO")).upper()) not in _LEVELS:
        raise Mistake(unknown("level", level, _LEVELS), "level")
    arguments = {"level": _LEVELS[level], "name": node.value("name", None), "payload": "{{ data | string }}"}
    return draft.chain(draft.add("", "output.log", arguments))


def mqtt_sink(draft: Draft, node: Node) -> Ends:
    payload = "{{ '' if data.value is none else data.value | string }}"
    qos = 0 if str(node.take("qos", 1)) == "0" else None
    return draft.chain(
        draft.add(
            "", "output.mqtt", {"url": _mqtt_url(node), "topic": node.value("topic"), "qos": qos, "payload": payload}
        )
    )


def pushover(draft: Draft, node: Node) -> Ends:
    tokens = {key: node.value(key, variable=f"PUSHOVER_{key.upper()}") for key in ("app_token", "user_token")}
    arguments = tokens | {"payload": "{{ data.name }}: {{ data.value }}", "base_url": node.value("base_url", None)}
    return draft.chain(draft.add("", "output.pushover", arguments))


def slack(draft: Draft, node: Node) -> Ends:
    arguments = {key: node.value(key) for key in ("token", "channel")} | {"base_url": node.value("base_url", None)}
    return draft.chain(draft.add("", "output.slack", arguments | {"payload": "{{ data.value | string }}"}))


def postgresql(draft: Draft, node: Node) -> Ends:
    connection = {
        key: node.value(key, variable=f"POSTGRES_{key.upper()}")
        for key in ("user", "password", "host", "port", "dbname")
    }
    table, index = (
        f'''"{(str(node.take("table", "events")) + end).replace('"', '""')}"''' for end in ("", "_name_idx")
    )
    setup = [
        f'CREATE TABLE IF NOT EXISTS {table} ("timestamp" TIMESTAMP, "name" VARCHAR, "value" JSON)',
        f'CREATE INDEX IF NOT EXISTS {index} ON {table} USING HASH ("name")',
    ]
    arguments = {
        "url": "postgresql://",
        "connection": connection,
        "setup": list(map(literal, setup)),
        "table": literal(table),
    }
    in_utc = draft.set("row", ("data.timestamp", "{{ (data.timestamp | datetime).replace(tzinfo=none) }}"))
    return draft.chain(in_utc, *batching(draft, node, unpacks=False), draft.add("", "output.sql", arguments))


def batching(draft: Draft, node: Node, *, unpacks: bool = True) -> list[str]:
    if not (window := node.duration("batch")):
        return []
    pack = draft.add("batch", "process.pack", {"bucket_age": window, "bucket_size": 1_000_000})
    return [pack, draft.add("unbatch", "process.unpack")] if unpacks else [pack]


PLUGINS: dict[str, Plugin] = {
    "source.awair": awair,
    "source.mqtt": mqtt_source,
    "source.rand": random,
    "source.random": random,
    "source.sqla": sqla,
    "source.static": static,
    "source.weatherapi": weatherapi,
    "filter.combine": combine,
    "filter.deserialize": _coding("from"),
    "filter.format": format_,
    "filter.jinja": jinja,
    "filter.jsonpath": jsonpath,
    "filter.serialize": _coding("to"),
    "sink.db.postgresql": postgresql,
    "sink.log": log,
    "sink.mqtt": mqtt_sink,
    "sink.pushover": pushover,
    "sink.slack": slack,
}
# Plugins that we leave out, and the general module that can do their job.
LEFT_OUT = {
    **dict.fromkeys(("source.crypto", "source.stock", "source.whistle"), "input.poll"),
    "source.speedtest": "output.command",
    "source.sun": "input.poll",
    "source.udp": "input.udp",
    "sink.sms": "output.http",
    "sink.tuya": "output.http",
}
