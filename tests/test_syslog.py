import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import cuts, decode, free_port, wait_until
from wishbone.protocol.syslog import SyslogDecoder
from wishbone.testing import Harness


def fields(line):
    """Decode on 15 January 2027, and leave out what is null."""
    with Harness("process.decode", protocol="syslog") as step:
        step.send(line)
        return {name: value for name, value in step.data()[0].items() if value is not None}


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    import tzlocal

    monkeypatch.setenv("TZ", "UTC")
    tzlocal.reload_localzone()


def test_rfc_5424():
    line = '<165>1 1970-01-01T01:00:01.5+01:00 web app 12 ID7 [a@1 x="q\\"\\]" y=""][b] \ufeffhello world'
    assert fields(line) == {
        "facility": 20, "severity": 5, "time": 1.5, "host": "web", "app": "app", "pid": "12", "message_id": "ID7",
        "structured": {"a@1": {"x": 'q"]', "y": ""}, "b": {}}, "message": "hello world",
    }  # fmt: skip
    assert fields("<0>1 - - - - - -") == {"facility": 0, "severity": 0, "message": ""}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "<34>Jan 15 08:00:00 web sshd[7]: no: way",
            {"time": 1.8e9, "host": "web", "app": "sshd", "pid": "7", "message": "no: way"},
        ),
        ("<34>Jan 15 08:00:00 cron: ran", {"time": 1.8e9, "app": "cron", "message": "ran"}),
        ("<34>Dec 31 08:00:00 web just text", {"time": 1.8e9 - 15 * 86400, "host": "web", "message": "just text"}),
        ("<34>anything", {"message": "anything"}),
    ],
)
def test_rfc_3164(line, expected):
    assert fields(line) == {"facility": 4, "severity": 2} | expected


def test_a_line_of_a_log_file_and_one_that_is_not():
    payloads, [reject] = decode(SyslogDecoder(), b"2027-01-15T08:00:00Z web app: a\nhello\n")
    assert ([payload["time"] for payload in payloads], reject.number) == ([1.8e9], 2)


def test_counted_messages_may_hold_newlines():
    assert [one["message"] for one in decode(SyslogDecoder(), b"6 <1>a\nb4 <1>c")[0]] == ["a\nb", "c"]


@given(st.lists(st.sampled_from([b"4 <1>a", b"9 <1>", b"<1>b", b"\n", b"4", b" ", b"99 <2>"])).map(b"".join), cuts)
def test_any_cutting_gives_the_same_events(content, cuts):
    assert decode(SyslogDecoder(buffer_size=20), content, cuts) == decode(SyslogDecoder(buffer_size=20), content)


def test_the_output_writes_any_value_at_its_level_on_one_line():
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", port := free_port()))
        arguments = {
            "address": f"127.0.0.1:{port}",
            "level": "{{ data.level }}",
            "ident": "{{ data.app }}",
            "selection": "data.text",
        }
        with Harness("output.syslog", arguments) as syslog:
            syslog.send(
                {"level": 3, "app": "a b", "text": "x\n<0>y"},
                {"level": 9, "app": "", "text": ""},
                {"level": "7", "app": "c", "text": [1]},
            )
            assert len(wait_until(lambda: syslog.events("_failed"))) == 1
        read = [fields(server.recv(1000)) for _ in range(2)]
    assert [(one["severity"], one["app"], one["message"]) for one in read] == [(3, "a_b", "x\\n<0>y"), (7, "c", "[1]")]


@pytest.mark.parametrize("blank", [b"  \n", b"\n" * 99, b"\n" * 120])
def test_blank_lines_give_nothing_however_they_are_cut(blank):
    assert decode(SyslogDecoder(), blank + b"<1>a\n" + blank)[1] == []
    counted = b"4 <1>a" + blank + b"4 <1>b"
    assert decode(SyslogDecoder(), counted, range(len(counted))) == decode(SyslogDecoder(), counted)
