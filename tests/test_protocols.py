import json

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import cuts, decode
from wishbone import WishboneError
from wishbone.protocol.json import JsonDecoder, JsonEncoder
from wishbone.protocol.msgpack import MsgpackDecoder, MsgpackEncoder
from wishbone.protocol.plain import PlainDecoder, PlainEncoder

fragments = [
    b"\n",
    b"\r\n",
    b"\r",
    b"1",
    b" ",
    b'{"a":',
    b"}",
    "é".encode(),
    b"\xff",
    b"\xef\xbb\xbf",
    b"ab",
    b"a",
    b"12345",
]
text_streams = st.lists(st.sampled_from(fragments), max_size=30).map(b"".join)


@pytest.mark.parametrize("decoder_class", [PlainDecoder, JsonDecoder])
@given(text_streams, cuts, st.sampled_from([None, "a", "aa", "aba", "\r\n"]), st.sampled_from([1, 4, 1000]))
def test_any_cutting_of_text_gives_the_same_events(decoder_class, content, cuts, delimiter, limit):
    decoder = decoder_class(delimiter=delimiter, buffer_size=limit)
    assert decode(decoder, content, cuts) == decode(decoder, content) == decode(decoder, content, range(len(content)))


packed = st.sampled_from([0, "", None, False, [], {}, {1: [2]}, "x" * 40, b"\xff", 1.5]).map(msgpack.packb)


@given(st.lists(packed | st.binary(max_size=3)).map(b"".join), cuts, st.sampled_from([8, 1000]))
def test_any_cutting_of_msgpack_gives_the_same_events(content, cuts, limit):
    decoder = MsgpackDecoder(limit)
    assert repr(decode(decoder, content, cuts)) == repr(decode(decoder, content))


def test_lines_as_windows_saves_them():
    assert decode(PlainDecoder(), b"\xef\xbb\xbfone \r\n\r\ntwo") == (["one ", "two"], [])
    assert decode(JsonDecoder(), b'\xef\xbb\xbf{"a":1}\r\n  \r\n2') == ([{"a": 1}, 2], [])


def test_plain_options():
    assert decode(PlainDecoder(keep_empty=True), b"a\n\nb\n")[0] == ["a", "", "b"]
    assert decode(PlainDecoder(strip_newline=True), b"a \t\n")[0] == ["a"]
    assert decode(PlainDecoder(charset="cp1252"), b"caf\xe9\n")[0] == ["café"]
    assert PlainDecoder().decode_message(b"a\nb").payloads == ["a\nb"]
    assert PlainDecoder(delimiter=";").decode_message(b"a;;b").payloads == ["a", "b"]


def test_bytes_outside_the_charset_fail_alone_and_intact():
    payloads, [reject] = decode(PlainDecoder(), b"one\ncaf\xe9 ok\nthree\n")
    assert payloads == ["one", "three"]
    assert reject[:3] == (2, b"caf\xe9 ok", "byte 4 is not utf-8; set the protocol's charset")


@pytest.mark.parametrize(
    "line", [b"1 2 3", b"{", b"NaN", b'"\\ud800"', b"1e999", b"[" * 201 + b"]" * 201, b"[" * 100_000]
)
def test_a_bad_json_line_fails_alone(line):
    payloads, rejects = decode(JsonDecoder(), b"0\n" + line + b"\nnull\n")
    assert (payloads, [reject.number for reject in rejects]) == ([0, None], [2])


@pytest.mark.parametrize(
    ("content", "cause"), [(b"[\n  {},\n", "spread over lines"), (b'{"a": NaN}', "no NaN"), (b"{}\r{}\r", "\\r alone")]
)
def test_common_json_mistakes_are_named(content, cause):
    assert cause in decode(JsonDecoder(), content)[1][0].reason


def test_two_broken_lines_do_not_make_one_value():
    payloads, rejects = decode(JsonDecoder(), b'{"a":\n1}\n')
    assert (payloads, len(rejects)) == ([], 2)


def test_nesting_up_to_the_limit_passes():
    assert decode(JsonDecoder(), b"[" * 200 + b"1" + b"]" * 200 + b"\n")[1] == []


def test_an_oversized_line_is_not_kept_in_memory():
    stream = PlainDecoder(buffer_size=10_000).stream()
    for _ in range(100):
        assert stream.feed(b"x" * 9000) == ([], ())
    assert len(stream.tail) == 1024
    payloads, [reject] = stream.feed(b"\nnext\n")
    assert payloads == ["next"]
    assert "longer than the limit of 10,000 bytes" in reject.reason


def test_big_integers_keep_their_digits():
    line = b'{"id":19933688932870350000,"n":null}'
    assert JsonEncoder().encode(decode(JsonDecoder(), line)[0][0]) == line


@pytest.mark.parametrize("number", [float("nan"), float("inf"), -float("inf")])
@pytest.mark.parametrize("beside", [1, 10**30])
def test_json_refuses_numbers_that_it_lacks(number, beside):
    with pytest.raises(WishboneError, match="NaN"):
        JsonEncoder().encode({"a": [beside, number]})


def test_json_styles():
    value = {"b": "é", "a": 1}
    assert JsonEncoder(sort_keys=True, ensure_ascii=True).encode(value) == json.dumps(value, sort_keys=True).encode()
    assert JsonEncoder(indent=1).encode([1]) == b"[\n 1\n]"


def test_msgpack_carries_every_value():
    values = [0, "", None, False, [], {}, b"\xff", "é", {1: 2}]
    assert decode(MsgpackDecoder(), b"".join(map(MsgpackEncoder().encode, values))) == (values, [])


def test_msgpack_with_bad_text_fails_alone_and_a_cut_end_is_reported():
    payloads, rejects = decode(MsgpackDecoder(), b"\x01\xa1\xff\x02\x92\x01")
    assert (payloads, [reject.number for reject in rejects]) == ([1, 2], [2, 4])


def test_plain_writes_structures_as_json():
    assert [PlainEncoder().encode(value) for value in ("é", b"\xff", {"a": None})] == [
        "é".encode(),
        b"\xff",
        b'{"a":null}',
    ]
