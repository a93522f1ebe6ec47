import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from support import ROOT, WISHBONE, bootstrap, lines, module, wait_until, write
from wishbone.module.output.syslog import LOCAL_SOCKET

ENDLESS = module("input.generator", interval=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_an_input_that_is_always_ready_and_drains(cli, number):
    bootstrap({"in": ENDLESS, "middle": module("flow.funnel"), "out": module("output.file", path="out")})
    router = cli.background()
    wait_until(lambda: os.path.exists("out"))
    assert router.stop(number) == 0
    count = f"{len(lines('out')):,}"
    assert f"received {count}, created 0, delivered {count}, dropped 0, failed 0, waiting 0" in router.log


def stalled_router(cli, *arguments):
    bootstrap({"in": ENDLESS, "out": module("output.stdout")})
    router = cli.background(
        "bootstrap.yaml", "--frequency", "0.05", *arguments, command="debug", stdout=subprocess.PIPE
    )
    wait_until(lambda: re.search(r"out\.inbox +1,000 ", router.log))
    return router


def test_at_the_deadline_what_is_left_is_reported(cli):
    router = stalled_router(cli, "--drain-timeout", "0.2")
    assert router.stop() == 1
    assert re.search(r"[\d,]+ events were left undelivered.*\n +[\d,]+ in in.outbox -> out.inbox", router.log)


def test_a_second_signal_gives_up_draining(cli):
    router = stalled_router(cli, "--drain-timeout", "1h")
    router.send_signal(signal.SIGINT)
    router.wait_for_log("Stopping")
    assert router.stop(signal.SIGINT) == 1


def test_debug_prints_every_queue_at_the_end(cli):
    bootstrap({"in": module("input.stdin"), "count": module("flow.count")})
    result = cli.run("debug", "--config", "bootstrap.yaml", stdin="a\nb\n")
    rows = [line.split()[:5] for line in result.stderr.splitlines()]
    assert ["queue", "size", "in", "out", "dropped"] in rows
    assert ["count.inbox", "0", "2", "2", "0"] in rows
    assert ["count.outbox", "0", "0", "0", "2"] in rows


@pytest.mark.parametrize(("command", "expected"), [("start", "MB"), ("debug", "rate/s")])
def test_a_terminal_shows_progress_while_the_file_is_read(command, expected):
    write("in", "line\n" * 400_000)
    write("gate.py", "import os, time\ndef gate(data):\n    while not os.path.exists('open'): time.sleep(0.01)")
    bootstrap({"in": module("input.file", path="in"), "gate": module("./gate.py:gate")})
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [WISHBONE, command, "--config", "bootstrap.yaml"], stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as router:
        os.close(theirs)
        screen = b""
        while expected.encode() not in screen:
            screen += os.read(ours, 65536)
        write("open", "")
        with suppress(OSError):
            while os.read(ours, 65536):
                pass
    os.close(ours)
    assert router.returncode == 0


def test_check_starts_nothing(cli):
    bootstrap({"in": module("input.file", path="absent"), "out": module("output.file", path="new/out")})
    assert "is valid" in cli.run("check", "--config", "bootstrap.yaml").stdout
    assert os.listdir() == ["bootstrap.yaml"]


@pytest.mark.parametrize("arguments", [("start", "bootstrap.yaml"), ("failed", "list")])
def test_a_forgotten_config_option_is_named(cli, arguments):
    assert "file with --config" in cli.run(*arguments, status=2).stderr


def test_fork_warns_if_its_logs_have_nowhere_to_go(cli):
    path = bootstrap({"in": module("input.file", path="absent")})
    said = cli.start(path, "--fork", status=1, PYTHONWARNINGS="default").stderr
    assert ("logs are lost" in said) != os.path.exists(LOCAL_SOCKET)
    assert "unclosed <socket" not in said


def test_exit_statuses(cli):
    assert "cannot read the file" in cli.start("absent.yaml", status=2).stderr
    assert "--queue-size" in cli.start("b.yaml", "--queue_size", "1", status=2).stderr
    assert "unknown module" in cli.run("check", "--config", bootstrap({"a": module("nope")}), status=2).stderr
    assert "in cannot start" in cli.start(bootstrap({"in": module("input.file", path="absent")}), status=1).stderr


def test_an_input_that_crashes_stops_the_router(cli):
    write("crash.py", "import wishbone\nclass Crash(wishbone.InputModule):\n    def run(self): raise KeyError('gone')")
    assert (
        "crash: KeyError: 'gone'"
        in cli.start(bootstrap({"crash": module("./crash.py:Crash"), "other": ENDLESS}, []), status=1).stderr
    )


def test_list_and_show(cli):
    assert re.search(r"wishbone.module.flow.fanout +\S+ +Send a copy", cli.run("list").stdout)
    manual = cli.run("show", "flow.count").stdout
    assert "| `conditions.*.window` | duration |" in manual
    assert "| `dropped` | out |" in manual
    assert cli.run("show", "--docs", "wishbone.module.flow.count").stdout == manual
    assert "class Count(StatefulModule)" in cli.run("show", "--code", "flow.count").stdout
    assert "did you mean 'flow.count'" in cli.run("show", "flow.cont", status=2).stderr


def test_importing_the_library_patches_nothing():
    code = "import wishbone.testing, gevent.monkey; wishbone.Router; print(gevent.monkey.is_anything_patched())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_the_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "docs/reference.py"], text=True)
    assert generated == (ROOT / "docs/reference.md").read_text(), "run `make reference`"


def test_a_poll_names_the_path_that_it_did_not_find(cli, endpoint):
    bootstrap({"in": module("input.poll", url=endpoint.url, items="data.orders"), "out": module("output.null")})
    assert "in the answer, data.orders is absent" in cli.start(status=1).stderr
