import http.client
import json
import os
import re
import signal
import socket
import threading
from contextlib import closing
from itertools import count

import pytest

from support import WISHBONE, Running, append, bootstrap, free_port, lines, module, unique_name, wait_until, write

OUT = module("output.file", path="out.txt")


def answers(router):
    return re.findall("Reloaded|Cannot reload|Nothing has changed", router.log)


def reload(router, expected="Reloaded"):
    before = len(answers(router))
    router.send_signal(signal.SIGHUP)
    assert wait_until(lambda: answers(router)[before:]) == [expected], router.log


def stop(router):
    """Return how many events failed."""
    assert router.stop() == 0, router.log
    pattern = r"received (\S+), created (\S+), delivered (\S+), dropped ([\d,]+).* failed (\S+), waiting (0)\b"
    received, created, *gone = (int(one.replace(",", "")) for one in re.search(pattern, router.log).groups())
    assert received + created == sum(gone)
    return gone[2]


def tagging(tag, file="tag.py"):
    write(file, f"def tag(data):\n    return f'{{data}} {tag}'\n")
    return module(f"./{file}:tag")


def post(connection, body, path="/"):
    connection.request("POST", path, body)
    with connection.getresponse() as response:
        response.read()
        return response.status


def test_streams_lose_and_repeat_nothing_over_many_reloads(cli):
    web, tcp = free_port(), free_port()

    def save(turn):
        # The middle module is changed or renamed, and the output is changed now and then.
        name = f"tag{turn // 2}"
        modules = {"web": module("input.http", port=web), "tcp": module("input.tcp", port=tcp)}
        modules |= {name: tagging("x" * (turn + 1)), "out": OUT | {"retries": 100 + turn // 3}}
        bootstrap(
            modules, [f"web.outbox -> {name}.inbox", f"tcp.outbox -> {name}.inbox", f"{name}.outbox -> out.inbox"]
        )

    save(0)
    router, done, sent, statuses = cli.background(), threading.Event(), [], []

    def send():
        with socket.create_connection(("127.0.0.1", tcp)) as stream:
            for number in count():
                stream.sendall(b"".join(b"t%d\n" % (number * 20 + at) for at in range(20)))
                with closing(http.client.HTTPConnection("127.0.0.1", web)) as connection:
                    statuses.append(post(connection, f"h{number}"))
                sent.extend([f"h{number}", *(f"t{number * 20 + at}" for at in range(20))])
                if done.is_set():
                    break
        statuses.append("ended")

    sender = threading.Thread(target=send)
    sender.start()
    try:
        for turn in range(1, 21):
            save(turn)
            reload(router)
            wait_until(lambda turn=turn: any(line.endswith("x" * (turn + 1)) for line in lines("out.txt")[-50:]))
    finally:
        done.set()
        sender.join()
    wait_until(lambda: len(lines("out.txt")) >= len(sent))
    assert (stop(router), set(statuses)) == (0, {200, "ended"})
    arrived = [line.split()[0] for line in lines("out.txt")]
    for kind in "ht":
        assert [one for one in arrived if one[0] == kind] == [one for one in sent if one[0] == kind]


def stalled(cli):
    web = module("input.http", port=free_port())
    bootstrap({"web": web, "out": module("output.tcp", port=free_port())})
    router = cli.background("bootstrap.yaml", "--queue-size", 5)
    with closing(http.client.HTTPConnection("127.0.0.1", router.port)) as connection:
        assert {post(connection, str(number)) for number in range(30)} == {200}
    router.wait_for_log("Will try again")
    return router, web


def test_a_stalled_output_leaves_its_events_to_its_successor(cli):
    router, web = stalled(cli)
    bootstrap({"web": web, "out": OUT})
    reload(router)
    assert (stop(router), lines("out.txt")) == (0, [str(number) for number in range(30)])


def test_the_events_of_a_removed_stalled_output_can_be_replayed(cli):
    router, web = stalled(cli)
    bootstrap({"web": web, "other": OUT})
    reload(router)
    wait_until(lambda: len(cli.failed("list")) == 30)
    cli.failed("replay", "--to", "other.inbox")
    wait_until(lambda: len(lines("out.txt")) == 30)
    assert stop(router) == 30


def test_an_open_window_and_half_a_line_are_kept(cli):
    modules = {"tcp": module("input.tcp", port=0), "pack": module("process.pack", bucket_size=3, bucket_age=600)}
    modules |= {"unpack": module("process.unpack")}
    bootstrap(
        modules | {"out": module("output.file", path="old.txt"), "seen": module("output.file", path="seen.txt")},
        routes := [
            "tcp.outbox -> pack.inbox",
            "pack.outbox -> unpack.inbox",
            "unpack.outbox -> out.inbox",
            "pack._success -> seen.inbox",
        ],
    )
    router = cli.background()
    with socket.create_connection(("127.0.0.1", router.port)) as stream:
        stream.sendall(b"a\nb\nha")
        wait_until(lambda: len(lines("seen.txt")) == 2)
        bootstrap(modules | {"out": OUT}, routes[:-1])
        reload(router)
        stream.sendall(b"lf\n")
        wait_until(lambda: lines("out.txt") == ["a", "b", "half"])
    assert (stop(router), lines("old.txt")) == (0, [])


def test_a_changed_input_goes_on_from_its_position_despite_from_start(cli):
    write("in.txt", "a\n")
    follow = module("input.file", path="in.txt", follow=True)
    bootstrap({"in": follow, "out": OUT})
    router = cli.background("bootstrap.yaml", "--from-start")
    wait_until(lambda: lines("out.txt"))
    bootstrap({"in": follow | {"keep_failed": False}, "out": OUT})
    reload(router)
    append("in.txt", "b\n")
    wait_until(lambda: "b" in lines("out.txt"))
    assert (stop(router), lines("out.txt")) == (0, ["a", "b"])


def test_a_kept_listener_serves_new_paths(cli):
    modules = {"web": module("input.http", port=0), "out": OUT}
    bootstrap(modules, ["web.old -> out.inbox"])
    router = cli.background()
    with closing(http.client.HTTPConnection("127.0.0.1", router.port)) as connection:
        assert post(connection, "a", "/old") == 200
        bootstrap(modules, ["web.new -> out.inbox"])
        reload(router)
        assert (post(connection, "b", "/new"), post(connection, "c", "/old")) == (200, 404)
    assert (stop(router), lines("out.txt")) == (0, ["a", "b"])


def test_a_broken_file_or_a_taken_port_leaves_the_old_pipeline(cli):
    tcp = module("input.tcp", port=0)
    bootstrap({"tcp": tcp, "tag": tagging("old"), "out": OUT})
    router = cli.background()
    with socket.create_connection(("127.0.0.1", router.port)) as stream:
        reload(router, "Nothing has changed")
        write("bootstrap.yaml", "modules: [")
        reload(router, "Cannot reload")
        bootstrap({"tcp": tcp, "out": module("output.fiel")})
        reload(router, "Cannot reload")
        bootstrap(
            {"second": module("input.tcp", port=router.port), "tcp": tcp, "tag": tagging("newer"), "out": OUT},
            ["second.outbox -> tag.inbox", "tcp.outbox -> tag.inbox", "tag.outbox -> out.inbox"],
        )
        reload(router, "Cannot reload")
        stream.sendall(b"a\n")
        wait_until(lambda: lines("out.txt") == ["a old"])
    assert "did you mean 'output.file'" in router.log
    assert "second cannot start" in router.log
    assert stop(router) == 0


def test_watch_follows_saves_by_rename_and_local_code(cli):
    tick = module("input.generator", payload="tick", interval=0.02)
    bootstrap({"tick": tick, "out": OUT})
    router = cli.background("bootstrap.yaml", "--watch")
    os.utime("bootstrap.yaml")
    router.wait_for_log("Nothing has changed")
    os.rename(bootstrap({"tick": tick, "tag": tagging("one"), "out": OUT}, path="saved"), "bootstrap.yaml")
    wait_until(lambda: "tick one" in lines("out.txt"))
    tagging("second")
    wait_until(lambda: "tick second" in lines("out.txt"))
    assert stop(router) == 0


def test_sighup_reaches_a_router_in_the_background(cli):
    tick = module("input.generator", payload="tick", interval=0.02)
    bootstrap({"tick": tick, "out": OUT})
    with socket.socket(type=socket.SOCK_DGRAM) as syslog:
        syslog.bind(("127.0.0.1", 0))
        cli.start("bootstrap.yaml", "--fork", "--syslog", f"127.0.0.1:{syslog.getsockname()[1]}")
        try:
            bootstrap({"tick": tick, "tag": tagging("new"), "out": OUT})
            os.kill(int(lines("wishbone.pid")[0]), signal.SIGHUP)
            wait_until(lambda: "tick new" in lines("out.txt"))
        finally:
            cli.run("stop")


@pytest.mark.parametrize(
    ("server", "kind", "place"),
    [("mosquitto", "mqtt", "topics"), ("rabbitmq", "amqp", "queue"), ("redis", "redis", "stream")],
)
def test_a_broker_input_is_held_and_loses_nothing(cli, request, server, kind, place):
    broker, name = request.getfixturevalue(server), unique_name()
    bootstrap({"in": module(f"input.{kind}", url=broker.url, **{place: name}), "tag": tagging(0), "out": OUT})
    router = cli.background()
    router.wait_for_log(f":{broker.port}.")
    for turn in range(1, 6):
        broker.publish(name, [f"{turn}-{number}" for number in range(500)])
        tagging(turn)
        reload(router)
    broker.publish(name, ["last"])
    wait_until(lambda: "last 5" in lines("out.txt"))
    sent = [f"{turn}-{number}" for turn in range(1, 6) for number in range(500)]
    assert (stop(router), [line.split()[0] for line in lines("out.txt")]) == (0, [*sent, "last"])


def test_an_octopus_file_is_reloaded_under_a_tap(cli):
    def save(value):
        source = {"plugin": "source.static", "flow": "-> *", "name": "n", "value": value, "schedule": "* * * * * * *"}
        write("bootstrap.yaml", json.dumps({"a": source, "log": {"plugin": "sink.log", "flow": "* ->"}}))

    save("old")
    router = cli.background("bootstrap.yaml", "-v")
    with open("tapped", "w") as out:
        command = [WISHBONE, "tap", "a_event.outbox", "--config", "bootstrap.yaml"]
        cli.adopt(Running(command, "tap.err", stdout=out), wait=False).wait_for_log("Tapping")
    save("new")
    reload(router)
    wait_until(lambda: any('"value":"new"' in line for line in lines("tapped")))
    assert stop(router) == 0


def test_a_stop_during_a_reload_loses_nothing(cli):
    web = module("input.http", port=free_port())
    bootstrap(
        {"web": web, "out": module("output.command", command="cat >> out.txt; until [ -e go ]; do sleep 0.02; done")}
    )
    router = cli.background()
    with closing(http.client.HTTPConnection("127.0.0.1", router.port)) as connection:
        assert {post(connection, str(number)) for number in range(5)} == {200}
    wait_until(lambda: lines("out.txt"))
    bootstrap({"web": web, "out": OUT, "more": module("output.null")}, ["web.outbox -> out.inbox"])
    router.send_signal(signal.SIGHUP)
    router.terminate()
    write("go", "")
    assert (router.wait(60), lines("out.txt")) == (0, list("01234"))
