"""Flows of Python callables."""

import gc
import json
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest
import yaml

from servers import sql
from support import ROOT, Sink, json_lines, module, router_of, wait_until
from wishbone import Break, ConfigError, Event, Flow, FlowError, Repeat, Skip, send, threaded
from wishbone.testing import Harness

MOMENTS = "start", "progress", "skip", "break", "success", "fail"


def of(*items):
    return lambda _: iter(items)


def fan(x):
    yield 10 * x + 1
    yield 10 * x + 2


def equals(wanted):
    return lambda x: x == wanted


def double(x):
    return x * 2


def is_odd(x):
    return x % 2


def moments_of(flow):
    heard = []
    for moment in MOMENTS:
        flow.on(moment, lambda _, step, moment=moment: heard.append(f"{moment} {step.name}" if step else moment))
    return heard


def sender(x):
    return Flow.named("other").send_to("M", x)


def around_branch(see, method, **aim):
    branch = getattr(Flow(), method)(equals(2), **aim).tap(see)
    return Flow("root").each(of(1, 2, 3), name="A").tap(branch).tap(see)


WORKED = {
    "1": (lambda see: Flow().then(lambda x: x + 1).tap(lambda x: x * 100).tap(see).then(double), 3, [4], 8, "clean"),
    "2": (lambda see: Flow().each(of(1, 2)).each(fan).tap(see), None, [11, 12, 21, 22], 22, "clean"),
    "3": (lambda see: Flow().repeat(of(7, 8, 9)).tap(see).then(double), 5, [5, 10, 20], 40, "clean"),
    "3, empty": (lambda see: Flow().repeat(of()).tap(see).then(double), 5, [], 5, "clean"),
    "4": (
        lambda see: (
            Flow().each(of(1, 2)).tap(Flow().then(lambda x: x * 10).tap(see)).tap(see).then(Flow().each(fan)).tap(see)
        ),
        None,
        [10, 1, 12, 20, 2, 22],
        22,
        "clean",
    ),
    "5": (lambda see: Flow().each(of(1, 2), fan).tap(see), 0, [1, 2, 21, 22], 22, "clean"),
    "6": (
        lambda see: Flow().each(of(1, 2, 3, 4, 5)).skip_if(equals(2)).break_if(equals(4)).tap(see),
        None,
        [1, 3],
        4,
        "dirty",
    ),
    "7": (lambda see: Flow().each(of(1, 2)).each(fan).break_if(equals(11)).tap(see), None, [21, 22], 22, "dirty"),
    "8": (
        lambda see: Flow().each(of(1, 2, 3), name="A").each(fan).skip_if(equals(21), loop="A").tap(see),
        None,
        [11, 12, 31, 32],
        32,
        "clean",
    ),
    "8, break": (
        lambda see: Flow().each(of(1, 2, 3), name="A").each(fan).break_if(equals(21), loop="A").tap(see),
        None,
        [11, 12],
        21,
        "dirty",
    ),
    "9": (lambda see: around_branch(see, "break_if"), None, [1, 1, 2, 3, 3], 3, "clean"),
    "9, top": (lambda see: around_branch(see, "break_if", flow=Flow.TOP), None, [1, 1], 2, "dirty"),
    "10": (lambda see: Flow().then(sender).tap(see), 5, [11], 11, "clean"),
    "skip at the top": (lambda see: around_branch(see, "skip_if", flow=Flow.TOP), None, [1, 1, 3, 3], 3, "clean"),
    "skip by name": (lambda see: around_branch(see, "skip_if", flow="root", loop="A"), None, [1, 1, 3, 3], 3, "clean"),
    "all loops": (
        lambda see: Flow().each(of(1, 2)).each(fan).tap(see).skip_if(bool, loop=Flow.ALL),
        None,
        [11],
        11,
        "clean",
    ),
    "an aim is used once": (
        lambda see: (
            Flow().each(of(1, 2), name="A").each(fan).skip_if(equals(11), loop="A").skip_if(equals(21)).tap(see)
        ),
        None,
        [22],
        22,
        "clean",
    ),
    "an empty member": (lambda see: Flow().each(of(), fan).tap(see), 3, [31, 32], 32, "clean"),
    "a repeating member": (lambda see: Flow().each(Repeat(of(7, 8)), fan).tap(see), 3, [3, 3, 31, 32], 32, "clean"),
    "a test that gives 0": (
        lambda see: Flow().each(of(0, "")).break_if(lambda x: x).tap(see),
        None,
        [0, ""],
        "",
        "clean",
    ),
    "an interrupted branch returns": (
        lambda see: Flow().then(Flow().then(double).break_if(bool, flow=Flow.TOP)).tap(see),
        1,
        [],
        2,
        "dirty",
    ),
    "no steps": (lambda see: Flow(), 1, [], 1, "clean"),
}


@pytest.mark.parametrize("name", WORKED)
def test_worked_examples(name):
    build, given, *expected = WORKED[name]
    other = Flow("other").then(lambda x: x + 100).then(double, "M").then(lambda x: x + 1)
    seen = []
    flow = build(seen.append)
    assert flow.status is None
    outcome = flow(given)
    assert [seen, outcome, flow.status] == expected
    assert (other.runs, other.status, other.step("M").calls) == (0, None, int(name == "10"))


def test_a_step_raises_to_interrupt_and_listeners_hear_it():
    def judge(x):
        if x in (2, 4):
            raise Skip if x == 2 else Break
        return -x

    flow = Flow(progress_every=3).each(of(1, 2, 3, 4, 5), name="numbers").then(judge)
    heard = moments_of(flow)
    assert flow() == 4
    assert heard == ["start", "skip judge", "progress numbers", "break judge", "success"]


def test_a_generator_that_interrupts_acts_on_the_loop_before_it():
    def until_two(x):
        yield x
        if x == 2:
            raise Break

    seen = []
    Flow().each(of(1, 2, 3)).each(until_two).run(outbox=seen.append)
    assert seen == [1, 2]


def test_statistics_add_up_over_runs_and_branches():
    branch = Flow().then(double)
    flow = Flow().each(of(1, 2, 3), name="A").each(fan).skip_if(equals(21), "test", loop="A").tap(branch, "branch")
    flow.tap(lambda _: flow.counters.update(["seen"]))
    flow(), flow()
    counted = flow.statistics()
    assert {name: (one.calls, one.items, one.skips, one.breaks) for name, one in counted.steps.items()} == {
        "A": (2, 6, 2, 0),
        "fan": (6, 10, 0, 2),
        "test": (10, 0, 2, 0),
        "branch": (8, 0, 0, 0),
        "lambda": (8, 0, 0, 0),
    }
    assert (counted.runs, counted.skips, counted.counters, counted.totals["calls"]) == (2, 2, {"seen": 8}, 42)
    assert counted.steps["branch"].branch.runs == 8
    assert counted.started <= counted.ended


@pytest.mark.parametrize("error", [ZeroDivisionError(), StopIteration(), KeyboardInterrupt()])
def test_any_failure_ends_every_flow_closes_generators_and_comes_out_as_it_is(error):
    def source(_):
        try:
            yield 1
        finally:
            heard.append("closed")

    def explode(_):
        raise error

    branch = Flow("inner").then(explode)
    flow = Flow().each(source).tap(branch)
    heard = moments_of(flow)
    with pytest.raises(type(error)) as raised:
        flow()
    assert (raised.value, flow.status, branch.status) == (error, "exception", "exception")
    assert heard == ["start", "closed", "fail inner"]


def test_send_to_may_enter_the_running_flow_at_its_first_step():
    flow = Flow().break_if(equals(0), "first").then(lambda x: x + flow.send_to("first", x - 1))
    assert (flow(3), flow.status, flow.runs) == (6, "clean", 1)


@pytest.mark.parametrize(
    ("wrong", "said"),
    [
        (lambda: Flow().break_if(bool, loop="later").each(fan, name="later")(1), "unknown loop 'later'"),
        (lambda: Flow().tap(Flow().break_if(bool, flow="stranger"))(1), "not running as a branch of stranger"),
        (lambda: Flow().then(double).send_to("doubel"), "did you mean 'double'"),
        (lambda: Flow().then(double, "a").then(double, "a"), "already has a step 'a'"),
        (lambda: Flow().each(Flow()), "cannot take a flow"),
        (lambda: Flow().then(5), "needs a function"),
        (lambda: Flow().tap(shared := Flow()).tap(shared), "already a branch"),
        (lambda: (Flow().tap(inner := Flow()), inner.tap(inner.parent)), "cannot contain itself"),
        (lambda: Flow().on("begin", print), "unknown moment"),
        (lambda: Flow().tap(lambda x: send("odd", x))(1), "nothing takes the queue 'odd'"),
        (lambda: Flow().then(lambda x: x, "step").save("f.yaml"), "step 'step': .*<lambda> cannot be imported"),
        (lambda: Flow().each(of(1)).save("f.yaml"), r"of\.<locals>"),
    ],
)
def test_mistakes_are_named(wrong, said):
    with pytest.raises(FlowError, match=said):
        wrong()


def test_a_step_can_be_replaced():
    flow = Flow().then(double)
    assert (flow(2), flow.replace("double", str)(2)) == (4, "2")


def test_an_unused_flow_is_released():
    Flow("passing").tap(Flow())
    gc.collect()
    with pytest.raises(FlowError):
        Flow.named("passing")


def test_thousands_of_steps_and_of_loops():
    flow = Flow()
    for _ in range(5000):
        flow.each(lambda x: [x]).then(lambda x: x + 1)
    assert flow(0) == 5000


def test_items_are_not_kept():
    tracemalloc.start()
    Flow().each(range).then(lambda _: bytes(10_000)).skip_if(bool)(20_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize(("path", "parse"), [("f.yaml", yaml.safe_load), ("f.json", json.loads)])
def test_a_flow_is_saved_and_loaded_any_number_of_times(path, parse):
    flow = Flow("saved").each(range, Repeat(range), fan, name="A")
    flow.tap(Flow().skip_if(is_odd, flow=flow, loop="A")).then(str).then(str.upper)
    expected = []
    flow.run(3, expected.append)
    flow.save(path)
    assert parse(Path(path).read_text())["steps"][2]["function"] == "builtins:str"
    for loaded in Flow.load(path), Flow.load(path):
        assert loaded.statistics().totals == flow.statistics().totals
        seen = []
        loaded.run(3, seen.append)
        assert seen == expected != []


@pytest.mark.parametrize(
    "text", ["steps: [{kind: then, function: 'os:nope'}]", "steps: [{kind: than}]", "stpes: []", "["]
)
def test_a_wrong_file_is_refused(text):
    Path("f.yaml").write_text(text)
    with pytest.raises(FlowError, match=r"cannot load f\.yaml"):
        Flow.load("f.yaml")


def test_as_a_module_it_emits_what_reaches_its_end_sends_and_fails():
    def sort(x):
        if is_odd(x):
            send("odd", x)
            raise Skip
        return {"x": x}

    flow = Flow().each(range).then(sort)
    with Harness(flow, queues=["odd"]) as running:
        running.send(4, "four", 0)
        assert (running.data(), running.data("odd"), running.data("_failed")) == (
            [{"x": 0}, {"x": 2}],
            [1, 3],
            ["four"],
        )
    with Harness(flow) as unrouted:
        unrouted.send(2)
        assert "needs a route" in unrouted.events("_failed")[0].errors["module"][2]
    with pytest.raises(ConfigError, match="takes no arguments"):
        Harness(flow, {"a": 1})


@pytest.mark.parametrize("form", ["function", "generator", "step"])
def test_a_threaded_function_lets_other_routes_move(form):
    may_go, threads = threading.Event(), set()

    def wait(data):
        assert may_go.wait(30)
        threads.add(threading.get_ident())
        return data

    def generate(data):
        yield wait(data)

    def send_on(data):
        send("outbox", wait(data))
        raise Skip

    slow = {"function": threaded(wait), "generator": threaded(generate), "step": Flow().then(threaded(send_on))}[form]
    with router_of(
        {"slow": slow, "late": module(Sink), "other": module(Sink)}, ["slow.outbox -> late.inbox"]
    ) as router:
        router.send("slow.inbox", 1, 2)
        router.send("other.inbox", 3)
        wait_until(lambda: router.modules["other"].data)
        assert router.modules["late"].data == []
        may_go.set()
    assert router.modules["late"].data == [1, 2]
    assert len(threads - {threading.get_ident()}) == 1


EXAMPLE = ROOT / "examples/etl"
ORDERS = [(1, "North Depot", 1990), (3, "Harbour, Dock 4", 500)]


def test_the_example_as_a_script():
    command = [sys.executable, EXAMPLE / "etl.py", EXAMPLE / "orders.csv"]
    assert subprocess.check_output(command, text=True).endswith("Stored 2\n")
    assert sql("sqlite:///orders.db", "SELECT * FROM orders") == ORDERS


def test_the_example_in_a_router_shows_its_counters(cli):
    shown = cli.run("debug", "--config", EXAMPLE / "etl.yaml", stdin=f"{EXAMPLE / 'orders.csv'}\n").stderr
    assert ["load/to_order", "3", "1", "0", "0"] in [line.split() for line in shown.splitlines()]
    assert sql("sqlite:///orders.db", "SELECT * FROM orders") == ORDERS
    assert [row["id"] for row in json_lines("rejected.jsonl")] == ["2"]
    for option in "--docs", "--code":
        assert "one value" in cli.run("show", option, f"{EXAMPLE}/etl.py:flow").stdout


def test_its_first_value_keeps_the_events_uuid_and_later_ones_descend_from_it():
    with Harness(Flow().each(iter)) as flow:
        flow.send(event := Event("ab"))
        first, second = flow.events()
    assert (first.uuid, second.get("uuid_previous")) == (event.uuid, [event.uuid])
