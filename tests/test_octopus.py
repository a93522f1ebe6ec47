"""Señor Octopus files, through the command."""

import json
import re
import signal
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from vendors import AWAIR, WEATHER

from servers import sql
from support import wait_until, write
from wishbone.config.document import read_document
from wishbone.config.dump import dump

EACH_SECOND = "* * * * * * *"


def node(plugin, flow, **keys):
    return {"plugin": plugin, "flow": flow, **keys}


def pipeline(**nodes):
    return write("hub.yaml", yaml.safe_dump(nodes, sort_keys=False))


def logged(text, name="log"):
    return re.findall(rf" {name}: .*'name': '(.*)', 'value': (.*)\}}$", text, re.M)


def through(cli, value, plugin, /, **keys):
    """Return what a filter sends for one event, having checked that the converted file sends the same."""
    source = node("source.static", "-> it", name="n", value=value)
    path = pipeline(source=source, it=node(plugin, "* -> *", **keys), log=node("sink.log", "* ->"))
    sent = logged(cli.start(path, "-v").stderr)
    Path("converted.yaml").write_text(cli.run("convert", path).stdout)
    assert logged(cli.start("converted.yaml").stderr) == sent
    return sent


@pytest.mark.parametrize(
    ("value", "test", "passes"),
    [
        (0.7, "@.value>0.5", True),
        ("0.7", "@.value > 0.5", False),
        (3, '@.name=="n" and not @.value>5', True),
        ({"a": {"b": 0}}, "@.value.a.b in (0, 1)", True),
        ("c", "@.value not in ('a', 'b')", True),
        ({}, "@.value.a != 1", False),
        (None, "@.value is None", True),
        (7, '@.name=="n" and @.value>5 or @.name=="m" and @.value.x>1', True),
        (7, '@.name=="m" and @.value.x>1 or @.value>5', True),
        (7, "@.value.x>1 or @.value>5", False),
        ("off", "not @.value>5", False),
        (3, ".5<@.value<5", True),
        (9, ".5<@.value<5", False),
        (True, "@.value == 1 or @.value != True", False),
        (True, "not @.value < 0", False),
        ({"a b": [0], "7": None}, "@.value['a b'][-1] == 0 and @.value.7 and not @.value.c", True),
        ("abc", "@.value =~ /a.*/", True),
        ([1, 2], "len(@.value) == 2 && @.name == 'n'", True),
    ],
)
def test_jsonpath_filters(cli, value, test, passes):
    assert through(cli, value, "filter.jsonpath", filter=f"$.events[?({test})]") == [("n", repr(value))] * passes


@pytest.mark.parametrize(
    ("value", "plugin", "keys", "sent"),
    [
        (1.26, "format", {"name": "{name}.x", "value": "{name} {value:.1f}"}, [("n.x", "'n.x 1.3'")]),
        ({"k": 2}, "format", {"format_value": "[{value[k]}]", "eval_value": True}, [("n", "[2]")]),
        (
            "4",
            "jinja",
            {"template": " {{ int(event.value) * 2 }} {{ event['timestamp'].year > 2000 }}\n"},
            [("n", "'8 True'")],
        ),
        (1, "jinja", {"template": "{% if event.value > 1 %}high{% endif %}"}, []),
        ({"a": 1}, "serialize", {"format": "JSON"}, [("n", "'{\"a\": 1}'")]),
        ("a: 1", "deserialize", {"format": "yaml"}, [("n", "{'a': 1}")]),
    ],
)
def test_other_filters(cli, value, plugin, keys, sent):
    assert through(cli, value, f"filter.{plugin}", **keys) == sent


def test_converted_text_that_looks_like_a_number_stays_text():
    sections = {"modules": {"a": ["-.5", "1.0e3", -0.5]}, "routingtable": []}
    assert read_document(write("converted.yaml", dump(sections, "hub.yaml"))).value == sections


def test_rows_are_combined_by_runs_of_a_key(cli):
    rows = [("a", 1), ("a", 2), ("b", 10)]
    query = " UNION ALL ".join(f"SELECT 'r' AS name, '{json.dumps({'k': k, 'x': x})}' AS value" for k, x in rows)
    path = pipeline(
        rows=node("source.sqla", "-> parse", uri="sqlite+aiosqlite:///t.db", sql=query),
        parse=node("filter.deserialize", "rows -> sum", format="json"),
        sum=node("filter.combine", "parse -> log", key="k", aggregate={"x": "AVERAGE"}),
        log=node("sink.log", "* ->"),
    )
    assert logged(cli.start(path, "-v").stderr) == [
        ("hub.combine.k", "{'k': 'a', 'x': 1.5}"),
        ("hub.combine.k", "{'k': 'b', 'x': 10.0}"),
    ]


def numbers(**schedule):
    return pipeline(
        dice=node("source.random", "-> test, every", events=40, **schedule),
        test=node("filter.jsonpath", "dice -> large", filter="$.events[?(@.value>0.5)]"),
        every=node("sink.log", "* ->", batch="5 minutes"),
        large=node("sink.log", "test ->", level="warning"),
    )


def test_a_batch_is_flushed_on_ctrl_c(cli):
    router = cli.background(numbers(schedule=EACH_SECOND), "-v")
    wait_until(lambda: logged(router.log, "large"))
    assert logged(router.log, "every") == []
    assert router.stop(signal.SIGINT) == 0
    every = logged(router.log, "every")
    assert every
    assert len(every) % 40 == 0
    assert logged(router.log, "large") == [(name, value) for name, value in every if float(value) > 0.5]


def test_only_warnings_show_by_default_and_vv_draws_the_graph(cli):
    quiet = cli.start(numbers()).stderr
    assert (bool(logged(quiet, "large")), logged(quiet, "every")) == (True, [])
    drawing = "dice\n|-> test\n|   `-> large\n`-> every\n"
    assert cli.start(numbers(), "-vv").stderr.startswith(drawing)
    assert cli.start(numbers(), "-n").stderr == drawing


def test_throttle_passes_the_first_run_whole(cli):
    dice = node("source.rand", "-> *", events=3, schedule=EACH_SECOND)
    router = cli.background(
        pipeline(dice=dice, every=node("sink.log", "* ->"), log=node("sink.log", "* ->", throttle="1M")), "-v"
    )
    wait_until(lambda: len(logged(router.log, "every")) >= 6)
    router.stop()
    assert logged(router.log) == logged(router.log, "every")[:3]


def pushover(endpoint, source):
    keys = {"PUSHOVER_APP_TOKEN": "app-secret", "throttle": "30 minutes", "base_url": endpoint.url}
    return node("sink.pushover", f"{source} ->", **keys)


def test_air_readings_are_stored_and_bad_air_is_notified(cli, endpoint, postgresql):
    endpoint.answer = lambda request: (200, AWAIR if request.method == "GET" else {"status": 1}, {})
    url = urlsplit(postgresql.url)
    login = {
        "USER": url.username,
        "PASSWORD": url.password or "",
        "HOST": url.hostname,
        "PORT": url.port,
        "DBNAME": url.path[1:],
    }
    path = pipeline(
        air=node("source.awair", "-> *", AWAIR_ACCESS_TOKEN="air-secret", AWAIR_DEVICE_ID=77, base_url=endpoint.url),
        stuffy=node("filter.jsonpath", "air -> phone", filter='$.events[?(@.name=="hub.awair.co2" and @.value>1000)]'),
        phone=pushover(endpoint, "stuffy"),
        db=node(
            "sink.db.postgresql",
            "* ->",
            batch="15 minutes",
            table="my.air",
            **{f"POSTGRES_{key}": one for key, one in login.items()},
        ),
    )
    cli.start(path, PUSHOVER_USER_TOKEN="user-secret")
    poll, note = endpoint.requests
    assert poll.path == "/v1/users/self/devices/awair-element/77/air-data/latest?fahrenheit=false"
    assert poll.headers["Authorization"] == "Bearer air-secret"
    assert parse_qs(note.body.decode()) == {
        "token": ["app-secret"],
        "user": ["user-secret"],
        "message": ["hub.awair.co2: 1200.0"],
    }
    moment = datetime(2030, 1, 2, 3, 4, 5)
    readings = [(moment, f"hub.awair.{name}", value) for name, value in (("score", 81), ("temp", 20.5), ("co2", 1200))]
    assert sql(postgresql.url, 'SELECT * FROM "my.air"') == readings
    assert "user-secret" not in cli.run("convert", path, PUSHOVER_USER_TOKEN="user-secret").stdout


def weather(endpoint, flow):
    return node("source.weatherapi", flow, location="São Paulo&x", WEATHERAPI_TOKEN="sky-secret", base_url=endpoint.url)


def test_rain_tomorrow_is_notified_after_rate_limits(cli, endpoint):
    busy = 429, {"status": 0}, {"Retry-After": 0}
    endpoint.answer_in_turn(busy, (200, WEATHER, {}), busy, (200, {"status": 1}, {}))
    name = "hub.weatherapi.forecast.forecastday.daily_will_it_rain"
    rain = node("filter.jsonpath", "sky -> phone", filter=f'$.events[?(@.name=="{name}" and @.value==1)]')
    cli.start(
        pipeline(sky=weather(endpoint, "-> rain"), rain=rain, phone=pushover(endpoint, "rain")), PUSHOVER_USER_TOKEN="u"
    )
    assert parse_qs(urlsplit(endpoint.requests[1].path).query)["q"] == ["São Paulo&x"]
    assert [parse_qs(body)["message"] for body in endpoint.bodies[2:]] == [[f"{name}: 1"]] * 2


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, {"error": {"code": 2006, "message": "sky-secret is invalid"}}, {}), "401"),
        ((200, {}, {}), "not as the service documents"),
    ],
)
def test_a_refused_poll_is_reported_without_its_key(cli, endpoint, answer, said):
    endpoint.answer = lambda _: answer
    log = cli.start(pipeline(sky=weather(endpoint, "-> log"), log=node("sink.log", "* ->")), status=1).stderr
    assert said in log
    assert "sky-secret" not in log


def static(flow="-> *"):
    return node("source.static", flow, name="n", value="<!channel> & co")


def test_slack_retries_a_rate_limit_and_fails_on_an_error_in_a_200(cli, endpoint):
    path = pipeline(
        a=static(), chat=node("sink.slack", "* ->", token="bot-secret", channel="C1", base_url=endpoint.url)
    )
    endpoint.answer_in_turn((429, {"ok": False, "error": "ratelimited"}, {"Retry-After": 0}), (200, {"ok": True}, {}))
    cli.start(path)
    assert list(map(json.loads, endpoint.bodies)) == [{"channel": "C1", "text": "&lt;!channel&gt; &amp; co"}] * 2
    endpoint.answer_in_turn((200, {"ok": False, "error": "channel_not_found"}, {}))
    assert "channel_not_found" in cli.start(path, status=1).stderr


def test_pushover_fails_on_a_refusal(cli, endpoint):
    endpoint.answer = lambda _: (400, {"status": 0, "errors": ["user identifier is invalid"]}, {})
    path = pipeline(a=static(), phone=pushover(endpoint, "a"))
    assert "identifier is invalid" in cli.start(path, status=1, PUSHOVER_USER_TOKEN="u").stderr


def test_mqtt_in_and_out(cli, mosquitto):
    broker = {"host": "127.0.0.1", "port": mosquitto.port}
    source = node("source.mqtt", "-> *", topics="octo/#, other", message_is_json=True, **broker)
    router = cli.background(
        pipeline(source=source, log=node("sink.log", "* ->"), once=node("sink.log", "* ->", throttle=90)), "-v"
    )
    router.wait_for_log(f":{mosquitto.port}.")
    mosquitto.publish("octo/1", ['{"a": 1}'])
    sender = write("send.yaml", json.dumps({"a": static(), "b": node("sink.mqtt", "* ->", topic="other", **broker)}))
    cli.start(sender)
    wait_until(lambda: logged(router.log) == [("hub.mqtt.octo/1", "{'a': 1}"), ("hub.mqtt.other", "'<!channel> & co'")])
    assert len(logged(router.log, "once")) == 1


def test_a_key_left_empty_has_its_default(cli):
    path = pipeline(a=node("source.random", "-> *", prefix=None, events=1), log=node("sink.log", "* ->", level=None))
    assert [name for name, _ in logged(cli.start(path, "-v").stderr)] == ["hub.random"]


def test_the_older_ini_form(cli):
    write("hub.ini", "[a]\nplugin = source.random\nflow = -> log\nevents = 2\n[log]\nplugin = sink.log\nflow = * ->\n")
    assert len(logged(cli.start("hub.ini", "-v").stderr)) == 2


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ({"a": static("-> lgo")}, "hub.yaml:3: a: unknown node 'lgo'; did you mean 'log'?"),
        ({"a": static(), "b": node("sink.log", "log ->")}, "hub.yaml:8: b: the flow of log does not agree"),
        ({"a": static() | {"nmae": 1}}, "hub.yaml:6: a: unknown key 'nmae'"),
        (
            {"a": node("source.stock", "-> *")},
            "hub.yaml:2: a: source.stock is not provided; in a bootstrap file, input.poll",
        ),
        ({"a": node("source.sqla", "-> *", uri=None, sql="SELECT 1")}, "a: source.sqla needs the key uri"),
        ({"a": node("sink.log", "-> *")}, "hub.yaml:3: a: its flow makes it a source"),
        ({"a": static() | {"schedule": "61 * * * *"}}, "hub.yaml:1: "),
        ({"a": static(), "f": node("filter.jsonpath", "a -> *", filter="$[?(__import__('os'))]")}, "hub.yaml:6: "),
        ({"a": static(), "f": node("filter.format", "* -> *"), "g": node("filter.format", "* -> *")}, "form a cycle"),
    ],
)
def test_mistakes_have_their_lines(cli, nodes, said):
    assert said in cli.run("check", "--config", pipeline(**nodes, log=node("sink.log", "* ->")), status=2).stderr
