"""The commands for writing a pipeline."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest

from support import ROOT, WISHBONE, bootstrap, module, write
from wishbone.config.document import read_document

EXAMPLES = [path for path in ROOT.glob("bootstrap/**/*.yaml") if ".test." not in path.name]


def test_each_example_has_cases_that_pass_and_touch_nothing(cli):
    printed = cli.run("test", *(path.with_suffix(".test.yaml") for path in EXAMPLES)).stdout
    assert printed.endswith(" passed, 0 failed.\n")
    assert os.listdir() == []


def cases(*steps, **keys):
    return write(
        "cases.yaml",
        json.dumps({"config": "bootstrap.yaml", "tests": [{"name": "it", "steps": steps, **keys}]}, indent=1),
    )


def pipeline(step):
    return bootstrap(
        {"read": module("input.file", path="${UNSET}"), "step": step, "out": module("output.file", path="out")}
    )


DOUBLE = module("process.modify", expressions=[{"set": ["{{ data.n * 2 }}", "data.n"]}])


def send(*data):
    return {"send": "read.outbox", "data": data}


def test_a_failure_shows_the_difference_and_goes_to_junit(cli):
    pipeline(DOUBLE)
    path = cases(send({"n": 1, "k": "<"}), {"expect": "out", "data": [{"n": 3, "k": "<"}]})
    printed = cli.run("test", path, "--junit", "reports/junit.xml", status=1).stdout
    assert [" ".join(line.split()) for line in printed.splitlines() if '"n"' in line] == ['- "n": 3', '+ "n": 2']
    assert "cases.yaml:16: out had 1 event(s)" in printed
    assert '"k": "<"' in ElementTree.parse("reports/junit.xml").find("testsuite[@failures='1']/testcase/failure").text


def test_an_event_that_fails_fails_the_test_unless_that_is_expected(cli):
    pipeline(DOUBLE)
    assert "failed at step.inbox" in cli.run("test", cases(send({}), {"expect": "out", "data": []}), status=1).stdout
    cli.run("test", cases(send({}), {"expect": "step._failed", "data": [{}]}))


def test_a_pipeline_is_not_taken_for_cases_nor_a_module_for_a_queue(cli):
    assert "this is a pipeline" in cli.run("test", pipeline(DOUBLE), status=2).stderr
    path = cases({"send": "read", "data": [1]}, {"expect": "out", "data": []})
    assert "read.outbox" in cli.run("test", path, status=2).stderr


def test_time_starts_where_a_case_says_and_delays_take_none(cli):
    pipeline(module("flow.throttle", window="1 day"))
    cli.run(
        "test", cases(send(1, 2), {"expect": "out", "data": [1]}, {"advance": "1 day"}, {"expect": "out", "data": [2]})
    )
    pipeline(module("process.modify", expressions=[{"set": ["{{ strftime(epoch(), 'YYYY HH') }}", "data"]}]))
    cli.run("test", cases(send(1), {"expect": "out", "data": ["2031 18"]}, start="2031-03-01 18:30"))


def test_a_case_waits_for_a_function_in_a_thread(cli):
    write("slow.py", "import time, wishbone\n@wishbone.threaded\ndef f(data):\n    time.sleep(0.1)\n    return data")
    pipeline(module("./slow.py:f"))
    cli.run("test", cases(send(1), {"expect": "out", "data": [1]}))


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ([send(1)], "expects nothing"),
        ([{"expect": "out"}], "need a list"),
        ([{"expect": "step.outbx", "data": []}], "did you mean 'step.outbox'"),
        ([{"expct": "out", "data": []}], "did you mean 'expect'"),
    ],
)
def test_a_wrong_case_is_refused(cli, steps, said):
    pipeline(DOUBLE)
    assert said in cli.run("test", cases(*steps), status=2).stderr


def test_translated_files_are_tested_traced_and_drawn_too(cli):
    write("r.ini", "[t]\ntype = timer\ndelay = 5\n[run]\ntype = command\ninput = t\ncommand = touch x\n")
    write(
        "r.test.yaml",
        "config: r.ini\ntests: [{name: a, steps: [{send: t.outbox, data: [a]}, {expect: run, data: [a]}]}]",
    )
    cli.run("test", "r.test.yaml")
    assert 'run would deliver "a"' in cli.run("trace", "--config", "r.ini", "--event", '"a"').stdout
    assert "outbox -> run.inbox" in cli.run("graph", "--config", "r.ini").stdout
    assert not os.path.exists("x")


def traced(cli, step, event):
    return cli.run("trace", "--config", pipeline(step), "--event", event).stdout.splitlines()


def test_trace_shows_each_queue_each_change_and_the_end(cli):
    assert traced(cli, DOUBLE, '{"n": 1, "k": 0}') == [
        "read.outbox -> step.inbox",
        "    + data.n: 1",
        "    + data.k: 0",
        "step.outbox -> out.inbox",
        "    - data.n: 1",
        "    + data.n: 2",
        'out would deliver {"n": 2, "k": 0}',
    ]
    assert traced(cli, DOUBLE, "{}")[-1].startswith("step fails it: UndefinedError: ")
    assert "nowhere, so it is dropped" in traced(cli, module("flow.filter", when="{{ false }}"), "1")[-1]
    assert traced(cli, module("process.http", url="${UNSET}"), "1")[2] == "step.outbox -> out.inbox (not run)"
    held = traced(cli, module("process.pack"), "1")
    assert ("holds the event" in held[2], held[-1]) == (True, "out would deliver [1]")
    assert os.listdir() == ["bootstrap.yaml"]


def test_check_needs_no_secrets_and_warns(cli):
    modules = {
        "listen": module("input.udp", port="${UNSET_PORT}"),
        "pick": module("flow.filter", when="{{ data }}") | {"keep_failed": False},
        "alone": module("output.sql", url="${UNSET_URL}", table="t"),
    }
    path = bootstrap(modules, [{"route": "listen.outbox -> pick.inbox", "overflow": "drop"}])
    assert [
        line.partition(": warning: ")[2][:42] for line in cli.run("check", "--config", path).stderr.splitlines()
    ] == [
        "listen can lose events: UDP cannot confirm",
        "the environment variable UNSET_PORT is not",
        "pick.outbox has no route, so its events ar",
        "pick can lose events: those that fail are ",
        "no event can reach alone",
        "the environment variable UNSET_URL is not ",
        "listen.outbox -> pick.inbox can lose event",
    ]
    modules["alone"]["arguments"] = {"url": "${UNSET_URL}", "tabel": "t"}
    said = cli.run("check", "--config", bootstrap(modules, []), status=2).stderr
    assert ("did you mean 'table'" in said, "'table' is missing" in said) == (True, True)


def test_the_schema_takes_the_examples_and_refuses_mistakes(cli):
    schema = json.loads(cli.run("schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for path in EXAMPLES:
        validator.validate(read_document(str(path)).value)
    for entry in (
        module("input.flie"),
        module("input.file"),
        module("input.file", path="a", folow=True),
        module("input.file", path="a", follow="often"),
        module("flow.throttle", excess="keep"),
    ):
        assert not validator.is_valid({"modules": {"a": entry}, "routingtable": []})


def test_new_writes_a_pipeline_that_runs_and_passes_its_test(cli):
    cli.run("new", "alerts")
    cli.run("test", "alerts.test.yaml")
    assert cli.start("alerts.yaml", stdin='{"level": "error", "message": "x"}\n').stdout == "Error: x\n"
    assert "is there already" in cli.run("new", "alerts", status=1).stderr


def test_new_writes_a_plugin_that_passes_its_test(cli):
    cli.run("new", "my-tools", "--plugin")
    subprocess.run([sys.executable, "-m", "pytest", "-q", "my-tools"], check=True)
    assert 'greet = "my_tools:Greet"' in Path("my-tools/pyproject.toml").read_text()


def test_with_json_logs_every_line_is_json(cli):
    path = bootstrap({"read": module("input.stdin", "json"), "out": module("output.null")})
    logs = list(map(json.loads, cli.start(path, "--log-format", "json", stdin="{\n", status=1).stderr.splitlines()))
    assert {log["module"] for log in logs} == {"_router", "read"}
    assert logs[-1]["message"].startswith("Events: received 1")


def test_the_shell_completes_commands():
    words = {"_WISHBONE_COMPLETE": "bash_complete", "COMP_WORDS": "wishbone tr", "COMP_CWORD": "1"}
    assert subprocess.check_output([WISHBONE], env=os.environ | words, text=True) == "plain,trace\nplain,triggers\n"
