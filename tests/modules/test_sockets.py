"""tcp, udp and latest."""

import json
import socket
import struct
import subprocess

import pytest

from endpoint import make_certificate, post
from support import bootstrap, free_port, json_lines, lines, module, wait_until, write
from wishbone.testing import Harness


def receiver(cli, name, protocol=None, **arguments):
    modules = {"in": module(name, protocol, **{"port": 0} | arguments), "out": module("output.file", path="out")}
    return cli.background(bootstrap(modules))


def test_tcp_keeps_connections_apart_and_takes_what_has_come_at_a_stop(cli):
    router = receiver(cli, "input.tcp")
    with socket.create_connection(("127.0.0.1", router.port)) as first:
        first.sendall(b"hel")
        with socket.create_connection(("127.0.0.1", router.port)) as second:
            second.sendall(b"other\r\nunended")
        wait_until(lambda: len(lines("out")) == 2)
        first.sendall(b"lo\nhal")
        assert router.stop() == 0
    assert lines("out") == ["other", "unended", "hello"]
    assert [one["data"] for one in cli.failed("list")] == ["hal"]


def test_tcp_survives_a_reset_and_closes_a_silent_connection(cli):
    router = receiver(cli, "input.tcp", timeout=0.3)
    with socket.create_connection(("127.0.0.1", router.port)) as rude:
        rude.sendall(b"whole\nhal")
        wait_until(lambda: lines("out"))
        rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with socket.create_connection(("127.0.0.1", router.port), 30) as silent:
        assert silent.recv(1) == b""
    assert (router.stop(), lines("out")) == (0, ["whole"])
    assert "the connection broke before its end" in router.log


@pytest.mark.parametrize("is_tls", [False, True])
def test_whole_events_travel_between_routers_and_the_sender_reconnects(cli, is_tls):
    make_certificate()
    port = free_port()
    output = module("output.tcp", "msgpack", port=port, native_events=True, **{"ca_file": "ca.pem"} if is_tls else {})
    tag = module("process.modify", expressions=[{"add_item": ["sent", "tags"]}])
    sender = cli.background(
        bootstrap({"in": module("input.stdin"), "tag": tag, "out": output}, path="sender.yaml"),
        stdin=subprocess.PIPE,
        bufsize=0,
    )
    listener = module(
        "input.tcp", "msgpack", port=port, native_events=True, **{"ssl_cert": "server.pem"} if is_tls else {}
    )
    config = bootstrap(
        {"in": listener, "out": module("output.file", path="out", payload=["{{ data }}", "{{ tags }}", "{{ ttl }}"])}
    )
    for number in 1, 2:
        sender.stdin.write(b"%d\n" % number)
        sender.wait_for_log("Will try again")
        router = cli.background(config)
        wait_until(lambda number=number: len(lines("out")) == number)
        assert router.stop() == 0
    assert json_lines("out") == [["1", ["sent"], 251], ["2", ["sent"], 251]]


def test_udp_gives_an_event_for_each_datagram_and_a_bad_one_fails_alone(cli):
    router = receiver(cli, "input.udp")
    with Harness("output.udp", {"port": router.port}) as udp:
        udp.send("one\n", b"\xff", "x" * 70_000, "two")
        assert "too many for a datagram" in wait_until(lambda: udp.events("_failed"))[0].errors["module"][2]
    assert (router.stop(), lines("out")) == (0, ["one", "two"])
    assert cli.failed("show")[0]["event"]["tmp"]["in"]["peer"] == "127.0.0.1"


def test_latest_serves_on_after_the_input_has_ended(cli):
    write("in", '{"k": "a", "v": 1}\n{"k": 2, "v": [2]}\n{"k": "a", "v": "<3>"}\n')
    latest = module("output.latest", port=0, key="data.k", selection="data.v", token="t0ken")
    router = cli.background(bootstrap({"in": module("input.file", "json", path="in"), "latest": latest}))

    def get():
        return post(router.port, path="/any", method="GET", headers={"Authorization": "Bearer t0ken"})

    wait_until(lambda: json.loads(get().text) == {"a": "<3>", "2": [2]})
    assert get().headers["Content-Type"] == "application/json"
    assert [post(router.port, method="GET").status, post(router.port).status] == [401, 405]
    assert router.stop() == 0
