import os
import subprocess

import pytest

from support import bootstrap, json_lines, lines, module, wait_until, write

STEP = """
import os

def step(data):
    data["touched"] = data.get("touched", 0) + 1
    if data["n"] % 2 and not os.path.exists("mended"):
        raise ValueError("odd")
    return data
"""


def pipeline(name="step", **options):
    write("step.py", STEP)
    modules = {"in": module("input.stdin", "json"), name: module("./step.py:step") | options}
    bootstrap(modules | {"out": module("output.file", "json", path="out")})


def numbers(count):
    return "".join(f'{{"n": {n}}}\n' for n in range(count))


def test_list_show_and_purge(cli):
    pipeline()
    assert cli.failed("list") == []
    assert "`wishbone failed list`" in cli.start(stdin=numbers(6), status=1).stderr
    listed = cli.failed("list")
    assert [(one["module"], one["queue"], one["error"], one["data"]) for one in listed] == [
        ("step", "inbox", "ValueError: odd", {"n": n}) for n in (1, 3, 5)
    ]
    assert 'step.inbox  ValueError: odd  {"n":3}' in cli.run("failed", "list", "--config", "bootstrap.yaml").stdout
    [shown] = cli.failed("show", listed[1]["id"])
    assert (shown["event"]["data"], shown["event"]["ttl"]) == ({"n": 3}, 254)
    assert cli.failed("purge", listed[0]["id"]) == [{"purged": 1}]
    assert cli.failed("purge", "--module", "out") == [{"purged": 0}]
    for wrong in ["99"], ["--module", "stp"]:
        cli.run("failed", "purge", *wrong, "--config", "bootstrap.yaml", status=2)
    assert cli.failed("purge") == [{"purged": 2}]


@pytest.mark.parametrize("runs_now", [False, True])
def test_replay_while_the_router_is_down(cli, runs_now):
    pipeline()
    cli.start(stdin=numbers(4), status=1)
    write("mended", "")
    assert cli.failed("replay", *["--run"] * runs_now) == [{"replayed": 2, "running": False}]
    if not runs_now:
        assert [one["replayed"] for one in cli.failed("list")] == [True, True]
        cli.start()
    assert json_lines("out") == [{"n": n, "touched": 1} for n in (0, 2, 1, 3)]
    assert cli.failed("list") == []


def test_replay_into_a_running_router(cli):
    pipeline()
    router = cli.background(stdin=subprocess.PIPE, bufsize=0)
    router.stdin.write(numbers(2).encode())
    [first] = wait_until(lambda: cli.failed("show"))
    assert cli.failed("replay") == [{"replayed": 1, "running": True}]
    [again] = wait_until(lambda: [one for one in cli.failed("show") if one["id"] != first["id"]])
    assert again["event"] == first["event"]
    write("mended", "")
    cli.failed("replay")
    wait_until(lambda: len(lines("out")) == 2)
    assert router.stop() == 0


def test_a_line_is_decoded_again_on_replay_unless_it_was_cut(cli):
    with open("in", "wb") as file:
        file.write(b"caf\xe9\n" + b"x" * 30 + b"\n")
    modules = {"in": module("input.file", "text", path="in"), "out": module("output.file", path="out")}
    for charset in "utf-8", "cp1252":
        bootstrap(
            modules, protocols={"text": {"protocol": "plain", "arguments": {"charset": charset, "buffer_size": 20}}}
        )
        if charset == "utf-8":
            cli.start(status=1)
            assert cli.failed("list")[0]["data"] == "caf\\xe9"
    cli.run("failed", "replay", "--run", "--config", "bootstrap.yaml", status=1)
    assert lines("out") == ["café"]
    assert "only a part" in cli.failed("list")[0]["error"]


def test_keep_failed_false_opts_out(cli):
    pipeline(keep_failed=False)
    assert "failed 1," in cli.start(stdin=numbers(2), status=1).stderr
    assert cli.failed("list") == []


def test_many_failures_are_all_kept_and_logged_once(cli):
    pipeline()
    stderr = cli.start(stdin=numbers(6000), status=1).stderr
    assert [line.rpartition("odd")[2] for line in stderr.splitlines() if "odd" in line] == ["", " (3,000 times in all)"]
    assert len(cli.failed("list")) == 3000


def test_events_of_a_module_that_is_gone_can_be_replayed_elsewhere(cli):
    pipeline()
    cli.start(stdin=numbers(2), status=1)
    pipeline("renamed")
    assert "--to" in cli.run("failed", "replay", "--config", "bootstrap.yaml", status=2).stderr
    assert (
        "did you mean 'inbox'"
        in cli.run("failed", "replay", "--to", "out.inbx", "--config", "bootstrap.yaml", status=2).stderr
    )
    cli.failed("replay", "--to", "out.inbox", "--run")
    assert json_lines("out")[-1] == {"n": 1}


def test_journal_entries_of_a_module_that_is_gone_are_reported(cli):
    write("blocker", "")
    bootstrap({"in": module("input.generator", count=1), "old": module("output.file", path="blocker/out")})
    router = cli.background("bootstrap.yaml", "--drain-timeout", 0)
    router.wait_for_log("Will try again")
    router.stop()
    bootstrap({"in": module("input.stdin"), "new": module("output.file", path="out")})
    assert "1 stored events were bound for old.inbox, which is gone" in cli.start().stderr
    cli.failed("replay", "--to", "new.inbox", "--run")
    assert lines("out") == ["test"]


def test_at_the_quota_the_module_waits_until_room_is_made(cli):
    pipeline()
    router = cli.background("bootstrap.yaml", "--failed-quota", 1, stdin=subprocess.PIPE, bufsize=0)
    router.stdin.write(b'{"n": 1}\n')
    wait_until(lambda: cli.failed("list"))
    router.stdin.write(b'{"n": 3}\n{"n": 0}\n')
    wait_until(lambda: lines("out"))
    router.stdin.write(b'{"n": 2}\n')
    router.stdin.close()
    router.wait_for_log("Waiting, because the failed events are at their quota")
    assert len(lines("out")) == 1
    cli.failed("purge")
    assert router.wait(30) == 1
    assert (len(lines("out")), [one["data"] for one in cli.failed("list")]) == (2, [{"n": 3}])


def test_whatever_an_event_holds_is_kept_and_shown(cli):
    write("odd.py", "def odd(data):\n    return {(1, 2): float('nan'), 'o': range(2), 's': '\\ud800\\x1b'}")
    bootstrap(
        {
            "in": module("input.stdin"),
            "odd": module("./odd.py:odd"),
            "out": module("output.file", "json", path=os.devnull),
        }
    )
    cli.start(stdin="x\n", status=1)
    assert cli.failed("list")[0]["data"] == {"[1, 2]": "nan", "o": "range(0, 2)", "s": "\\ud800\x1b"}


def test_an_event_that_fails_round_a_loop_is_kept_once(cli):
    write("step.py", STEP)
    modules = {"in": module("input.stdin", "json"), "step": module("./step.py:step")}
    cli.start(bootstrap(modules, ["in.outbox -> step.inbox", "step._failed -> step.inbox"]), stdin=numbers(2), status=1)
    assert len(cli.failed("list")) == 1
