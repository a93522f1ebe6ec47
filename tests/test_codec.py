"""Batches as they are stored, and as anyone may publish them to a broker."""

from functools import reduce

import msgpack
import pytest

from wishbone.actor.receipt import UNWATCHED
from wishbone.state.codec import Damaged, pack, unpack, unpack_batch

NUMBER = bytes(16)


def events_of(identity=NUMBER, fields=None):
    columns = [["a", "b"], [NUMBER, identity], [{}, fields or {}], [0, 1], 1.0, 5, [], False]
    return [event.to_native() for event in unpack_batch(pack(columns), UNWATCHED)]


def test_a_clone_keeps_its_ancestors_and_fields():
    event = events_of(["first", *[NUMBER] * 300, "last"], {"tmp": {"m": 1}})[1]
    assert (event["uuid"], event["uuid_previous"][0], event["tmp"]) == ("last", "first", {"m": 1})


@pytest.mark.parametrize(
    "foreign",
    [
        {"identity": bytes(3000)},
        {"identity": [NUMBER, [NUMBER, NUMBER]]},
        {"identity": [NUMBER] * 2000},
        {"fields": [1]},
        {"fields": {"id": msgpack.ExtType(10, pack(1))}},
        {"fields": {"tmp": 1}},
        {"fields": {"tmp": {"m": {"uuid": msgpack.ExtType(11, pack("x"))}}}},
    ],
)
def test_a_foreign_batch_is_damaged(foreign):
    with pytest.raises(Damaged):
        events_of(**foreign)


def test_extensions_inside_each_other_do_not_overflow_the_stack():
    def tuples(depth):
        return reduce(lambda inner, _: pack(msgpack.ExtType(2, b"\x91" + inner)), range(depth), pack(1))

    assert unpack(tuples(3)) == (((1,),),)
    with pytest.raises(Damaged, match="nested 100 deep"):
        unpack(tuples(900))
