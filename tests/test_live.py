"""Looking into a running router: top, tap, the page and its metrics."""

import json
import os
import re
import shutil
import socket
import stat
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from endpoint import post
from support import WISHBONE, Running, bootstrap, free_port, lines, module, router_of, wait_until, write
from wishbone import Router, load
from wishbone.live.layout import layout_of
from wishbone.live.picture import picture_of
from wishbone.live.tap import tap

MARKUP = '<img src=x onerror="document.title=1">'
PIPED = {"stdin": subprocess.PIPE, "bufsize": 0}


def start(cli, modules, routes=None):
    router = cli.background(bootstrap(modules, routes), "--graph-address", 0, "--queue-size", 10, **PIPED)
    return router, graph_port(router)


def graph_port(router):
    router.wait_for_log("The graph is at")
    return int(re.search(r"The graph is at \S+:(\d+)", router.log)[1])


def get(port, path, **headers):
    return post(port, path=path, method="GET", headers=headers)


def simple():
    return {
        "read": module("input.stdin", "json"),
        "pick": module("flow.filter", when="{{ data.n > 0 }}"),
        "out": module("output.null"),
    }


def held_up(output):
    return {"make": module("input.generator", interval=0.001), "pass": module("flow.funnel"), "out": output}


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (module("output.command", command=["sleep", "20"]), "out is holding things up: its queue is full"),
        (module("output.tcp", address="127.0.0.1", port=free_port()), r"out is holding things up: .*refused"),
    ],
)
def test_top_names_the_module_that_holds_things_up(cli, output, said):
    cli.background(bootstrap(held_up(output)), "--queue-size", 10)
    shown = wait_until(
        lambda: "holding" in (text := cli.run("top", "--config", "bootstrap.yaml", "--interval", 0.1).stdout) and text
    )
    assert re.search(said, shown)
    assert (shown.count("holding"), "pass.outbox -> out.inbox" in shown) == (1, True)


def tapping(cli, queue, *options):
    with open("tapped", "w") as out:
        tap = Running([WISHBONE, "tap", queue, "--config", "bootstrap.yaml", *options], "tap.err", stdout=out)
    cli.adopt(tap, wait=False).wait_for_log("Tapping")
    return tap


@pytest.mark.parametrize("queue", ["read.outbox", "pick.inbox"])
def test_tap_samples_and_says_how_many_it_missed(cli, queue):
    router = cli.background(bootstrap(simple()), **PIPED)
    tap = tapping(cli, queue, "--rate", "3", "--count", "3")
    router.stdin.write(b"".join(b'{"n": %d}\n' % n for n in range(100)))
    assert (tap.wait(30), lines("tapped")) == (0, ['{"n":0}', '{"n":1}', '{"n":2}'])
    assert "97 more went by" in tap.log
    assert (router.stop(), "received 100, created 0, delivered 99" in router.log) == (0, True)


def test_tap_sees_failures_that_are_not_routed_and_ends_with_the_router(cli):
    router = cli.background(bootstrap(simple()), **PIPED)
    tap = tapping(cli, "pick._failed", "--whole")
    router.stdin.write(b'{"n": "x"}\n')
    [line] = wait_until(lambda: lines("tapped"))
    assert list(json.loads(line)["errors"]) == ["pick"]
    assert (router.stop(), tap.wait(30)) == (0, 0)


def test_the_socket_is_private_and_mistakes_are_named(cli):
    path = bootstrap(simple())
    assert "no router is running" in cli.run("top", "--config", path, status=1).stderr
    cli.background(path, **PIPED).crash()
    router = cli.background(path, **PIPED)
    assert "did you mean 'pick.inbox'" in cli.run("tap", "pick.inbx", "--config", path, status=1).stderr
    [own] = Path(f"/tmp/wishbone-{os.getuid()}").glob(f"*-{router.pid}")
    assert list(own.parent.glob(f"{own.name.partition('-')[0]}-*")) == [own]
    assert stat.S_IMODE(own.parent.stat().st_mode) == 0o700
    assert (router.stop(), own.exists()) == (0, False)


def test_metrics_and_health(cli):
    router, port = start(cli, simple())
    router.stdin.write(b'{"n": 1}\n{"n": 0}\n{"n": "x"}\n')

    def samples():
        families = text_string_to_metric_families(get(port, "/metrics").text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    expected = {
        ("wishbone_events_received_total",): 3,
        ("wishbone_events_waiting",): 0,
        ("wishbone_route_taken_total", "pick.outbox -> out.inbox"): 1,
        ("wishbone_module_failed_total", "pick"): 1,
    }
    wait_until(lambda: samples().items() >= expected.items())
    assert [get(port, path).status for path in ("/healthz", "/readyz", "/page.py", "/../x")] == [200, 200, 404, 404]
    assert (post(port, path="/state").status, get(port, "/state", Host="other.example").status) == (405, 403)


def test_a_router_that_drains_is_healthy_but_not_ready(cli):
    router, port = start(cli, held_up(module("output.command", command="touch busy; sleep 20")))
    wait_until(lambda: os.path.exists("busy"))
    router.terminate()
    wait_until(lambda: get(port, "/readyz").status == 503)
    assert get(port, "/healthz").status == 200


def test_a_port_that_is_taken_stops_the_start(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = cli.start(bootstrap(simple()), "--graph-address", taken.getsockname()[1], status=1).stderr
    assert "cannot serve the graph" in said


def test_the_topology_as_text_mermaid_and_dot(cli):
    path = bootstrap({'a"b': module("input.stdin"), "out": module("output.null")}, ['a"b._failed -> out.inbox'])
    drawn = {form: cli.run("graph", "--config", path, "--format", form).stdout for form in ("text", "mermaid", "dot")}
    assert drawn["text"] == 'a"b (input.stdin)\n  _failed -> out.inbox\nout (output.null)\n'
    assert drawn["mermaid"].splitlines()[1::2] == ['  m0["a#34;b<br>input.stdin"]', '  m0 -->|"_failed"| m1']
    assert '  "a\\"b" -> "out" [label="_failed"]' in drawn["dot"]


def test_a_route_over_a_broker_is_drawn_without_a_gap(cli):
    modules = {"a": module("input.stdin"), "b": module("flow.acknowledge"), "c": module("output.null")}
    routes = ["a.outbox -> b.inbox", "b.outbox -> c.inbox", "c._success -> b.acknowledge"]
    path = bootstrap(modules, [{"route": route, "via": "redis://127.0.0.1:1"} for route in routes])
    assert "a (input.stdin)\n  outbox -> b.inbox\n" in cli.run("graph", "--config", path).stdout
    picture = picture_of(Router(load(path)))
    layout = layout_of(picture.order, [(one.source, one.target) for one in picture.routes], picture.bridges)
    way = ["a", "send:a:b", "receive:a:b", "b", "send:b:c", "receive:b:c", "c"]
    assert [layout.modules[name][0] for name in way] == list(range(7))
    assert len(layout.bends) == 9


def test_tap_says_that_a_module_is_in_another_part():
    route = {"route": "a.outbox -> b.inbox", "via": "redis://127.0.0.1:1"}
    router = router_of({"a": "input.stdin", "b": "output.null"}, [route], only=["a"])
    assert "b runs in another part" in next(tap(router, "b.inbox", 1, False))["error"]


def rendered(port, *, until):
    """Return what the page shows. The browser's driver runs in a process of its own, away from gevent."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    command = [sys.executable, Path(__file__).with_name("browser.py"), chromium, f"http://127.0.0.1:{port}/", until]
    return json.loads(subprocess.check_output(command, timeout=90))


def test_the_page_shows_trouble_and_event_text_as_text_and_loads_nothing_from_outside(cli):
    router, port = start(cli, simple() | {"out": module("output.tcp", address="127.0.0.1", port=free_port())})
    router.stdin.write(json.dumps({"n": MARKUP}).encode() + b'\n{"n": 1}\n')
    page = rendered(port, until="body:has(.module.retrying):has(.rate:not(:empty)) #failures td")
    assert MARKUP in page["text"]
    assert "out is holding things up" in page["text"]
    assert (page["title"], page["errors"]) == ("bootstrap.yaml", [])
    assert all(url.startswith(f"http://127.0.0.1:{port}/") for url in page["requests"])


def test_fifty_modules_with_a_loop_do_not_overlap(cli):
    modules = {"read": module("input.stdin")} | {f"m{n}": module("flow.funnel") for n in range(49)}
    routes = ["read.outbox -> m0.read", "m48.outbox -> m3.back", "m0.outbox -> m48.far"]
    routes += [f"m{(n - 1) // 3}.outbox -> m{n}.inbox" for n in range(1, 49)]
    boxes = rendered(start(cli, modules, routes)[1], until=".module")["modules"]
    assert len(boxes) == 50
    for one, other in combinations(boxes, 2):
        assert abs(one["x"] - other["x"]) >= one["width"] or abs(one["y"] - other["y"]) >= one["height"]


def test_the_page_shows_triggers_and_their_runs(cli):
    bootstrap({"rows": module("input.file", path="x"), "out": module("output.null")}, path="flows/copy.yaml")
    trigger = {"source": "rows", "location": "flows", "filenamePattern": "new.*", "replaceSource": True}
    path = write("triggers.yaml", json.dumps({"workflows": [{"name": "copy", "sourceTriggers": [trigger]}]}))
    cli.run("triggers", "load", path, "--workflows", "flows")
    command = [WISHBONE, "triggers", "serve", "--workflows", "flows", "--settle", "0", "--graph-address", "0"]
    port = graph_port(cli.adopt(Running(command, "server.err")))
    write("flows/new.csv", "a\n")
    text = rendered(port, until="#runs td")["text"]
    assert ("new.*" in text, "flows/new.csv\tok" in text) == (True, True)
