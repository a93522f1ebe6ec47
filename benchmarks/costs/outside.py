"""Modules that use files, sockets, programs or the clock. The figures are this process's own time."""

import json
import os
import smtplib
import socket
import subprocess
import sys
import time
from email.message import EmailMessage

import gevent
import msgspec
import urllib3
from data import WORK
from harness import HERE, fresh_folder, unused_port

from costs.cases import Collect, case, chain_of, custom, output, source, step
from costs.protocols import INPUT, text_of
from costs.shapes import KEYS, LINES, RECORDS, SMALL
from wishbone import Router
from wishbone.testing import ManualClock

_listeners = subprocess.Popen([sys.executable, "-m", "costs.listeners"], cwd=HERE, stdin=-1, stdout=-1)
PORTS = json.loads(_listeners.stdout.readline())
URL = f"http://127.0.0.1:{PORTS['http']}"
SHORT = LINES[:1]
_encode = msgspec.json.Encoder().encode


def sending(name, protocol=None, on=SMALL, **arguments):
    return output(name, step(name.partition(",")[0], protocol, **arguments), on=on, does_io=True)


@sending("output.file", "json", RECORDS, path=str(WORK / "costs-state/out"))
@sending("wishbone_contrib.module.output.file", "json", directory=str(WORK / "costs-state"), suffix="\n")
def _(items):
    with open(WORK / "costs-state/bare", "wb") as file:
        for item in items:
            yield file.write(_encode(item) + b"\n")
        file.flush()
        os.fsync(file.fileno())


@sending("output.stdout", on=LINES, selection="data")
def _(lines):
    for line in lines:
        yield sys.stdout.write(f"{line}\n")


@sending("output.log", on=SHORT)
def _(lines):
    for line in lines:
        yield {"time": time.time(), "level": 6, "pid": os.getpid(), "module": "log", "message": line}


@sending("output.tcp", "json", RECORDS, port=PORTS["tcp"])
def _(items):
    with socket.create_connection(("127.0.0.1", PORTS["tcp"])) as connection, connection.makefile("wb") as stream:
        for item in items:
            yield stream.write(_encode(item) + b"\n")


@sending("output.udp", on=SHORT, port=PORTS["udp"])
@sending("output.syslog", on=SHORT, address=f"127.0.0.1:{PORTS['udp']}")
def _(lines):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", PORTS["udp"]))
        for line in lines:
            yield sender.send(line.encode())


@sending("output.http", url=URL)
@sending("wishbone_contrib.module.output.http", url=URL)
@sending("output.slack", token="token", channel="ops", base_url=URL)
@sending("output.pushover", app_token="token", user_token="user", base_url=URL)
@case("process.http", step("process.http", url=URL, method="POST", body="{{ data }}"), on=SMALL, does_io=True)
def _(items):
    with urllib3.PoolManager() as pool:
        for item in items:
            yield pool.request("POST", URL, body=_encode(item)).json()


@sending("output.http, in batches", url=URL, batch="ndjson")
def _(items):
    with urllib3.PoolManager() as pool:
        for at in range(0, len(items), 500):
            yield pool.request("POST", URL, body=b"\n".join(map(_encode, items[at : at + 500])))


@sending(
    "output.mail",
    on=SHORT,
    port=PORTS["smtp"],
    address="127.0.0.1",
    security="none",
    sender="a@example.com",
    to="b@example.com",
)
def _(lines):
    with smtplib.SMTP("127.0.0.1", PORTS["smtp"], "localhost") as server:
        for line in lines:
            mail = EmailMessage()
            mail["From"], mail["To"], mail["Subject"] = "a@example.com", "b@example.com", ""
            mail.set_content(line)
            yield server.send_message(mail)


@sending("output.command", on=SHORT, command=["true", "{{ data }}"])
def _(lines):
    for line in lines:
        yield subprocess.run(["true", line], input=line.encode(), capture_output=True, check=True)


for _key, _shapes in ("shop", SMALL), ("id", KEYS):

    @sending("output.latest", on=_shapes, port=0, key=f"data.{_key}", max_keys=10**6)
    def _(items, name=_key):
        latest = {}
        for item in items:
            latest[item[name]] = _encode(item)
        yield latest


def _read(lines):
    INPUT.write_bytes(text_of(lines))
    return [step("input.generator", count=1), step("process.read", path=str(INPUT))]


def _stdin(lines):
    INPUT.write_bytes(text_of(lines))

    def make(_source, sink):
        with open(INPUT) as file:
            os.dup2(file.fileno(), 0)
        return chain_of([step("input.stdin"), sink])

    return make


@source("process.read", _read, on=SHORT, does_io=True)
@custom("input.stdin", _stdin, on=SHORT, does_io=True)
def _(_lines):
    with open(INPUT, encoding="utf-8") as file:
        for line in file:
            yield line.rstrip("\n")


def until_all_came(name, prepare, *, drive=None, clock=None, on=SHORT):
    """For an input that never ends. `prepare` returns its step, and `drive` is called until it has given enough."""

    def build(items):
        entry = prepare(items)

        def make(_source, _sink):
            got, state_dir = [], str(fresh_folder("costs-state"))
            blueprint = chain_of([entry, step(Collect, into=got.extend)])
            router = Router(blueprint, clock=clock and clock(), state_dir=state_dir, loglevel=4)

            def run():
                with router:
                    while len(got) < len(items):
                        drive(router, items[len(got) : len(got) + 100]) if drive else gevent.sleep(0.001)

            return run

        return make

    return custom(name, build, on=on, is_compared=False, does_io=True)


def _tick(router, _items):
    router.stage.clock.advance(1)
    gevent.sleep(0.0001)


def ticking(name, **arguments):
    return until_all_came(name, lambda _: step(name, **arguments), drive=_tick, clock=ManualClock)


@ticking("input.cron", cron="* * * * * *")
@ticking("input.timer", interval=1)
def _(items):
    for _item in items:
        yield gevent.sleep(0.0001)


def _polling(name, path, events_in_answer, **arguments):
    @until_all_came(name, lambda _: step(name, interval=0.0001, **arguments))
    def _(items):
        with urllib3.PoolManager() as pool:
            for _request in range(0, len(items), events_in_answer):
                yield pool.request("GET", URL + path).json()


_polling("input.poll", "/orders", 100, url=f"{URL}/orders")
_polling("input.awair", "/v1/users", 3, access_token="token", device_id="1", base_url=URL)
_polling("input.weatherapi", "/v1/forecast", 3, access_token="token", location="Ghent", base_url=URL)

_UDP = "127.0.0.1", unused_port()
_sender = socket.socket(type=socket.SOCK_DGRAM)


def _send_datagrams(router, lines):
    before = router.books.delivered
    for line in lines:
        _sender.sendto(line.encode(), _UDP)
    while router.books.delivered < before + len(lines):
        gevent.sleep(0.0001)


@until_all_came("input.udp", lambda _: step("input.udp", port=_UDP[1]), drive=_send_datagrams)
def _(lines):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(_UDP)
        for line in lines:
            _sender.sendto(line.encode(), _UDP)
            yield listener.recvfrom(65535)[0].decode()


def _files(items):
    folder = fresh_folder("costs-files")
    for number in range(len(items)):
        (folder / f"{number}.csv").touch()
    return str(folder)


@until_all_came("input.watch", lambda items: step("input.watch", path=_files(items), existing=True, settle=0))
@until_all_came("input.inotify", lambda items: step("input.inotify", paths={_files(items): []}))
def _(_items):
    for entry in os.scandir(WORK / "costs-files"):
        yield {"path": entry.path, "size": entry.stat().st_size}


def _runs(items):
    (fresh_folder("costs-files") / "runs.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(items))
    return step("input.runs", state_dir=str(WORK / "costs-files"))


@until_all_came("input.runs, which follows a file", _runs, on=SMALL)
def _(_items):
    with open(WORK / "costs-files/runs.jsonl", "rb") as file:
        yield from map(msgspec.json.decode, file)
