import struct
from functools import reduce
from types import SimpleNamespace

import amqp
import pytest

from wishbone.transport.amqp_frames import lenient_frame_handler


def sized(content):
    return struct.pack(">I", len(content)) + content


@pytest.mark.parametrize(
    "value",
    [b"?", b"I\0", reduce(lambda inner, _: b"A" + sized(inner), range(2000), b"V")],
    ids=["unknown type", "cut short", "deep"],
)
def test_a_delivery_outlasts_headers_that_cannot_be_read(value):
    messages = []
    on_frame = lenient_frame_handler(amqp, SimpleNamespace(bytes_recv=0), lambda *method: messages.append(method[-1]))
    on_frame((1, 1, struct.pack(">HH", 60, 60)))
    on_frame((2, 1, struct.pack(">HHQH", 60, 0, 1, 0x2000) + sized(b"\1k" + value)))
    on_frame((3, 1, b"x"))
    assert [(one.body, list(one.headers)) for one in messages] == [(b"x", ["unreadable"])]
