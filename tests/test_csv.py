import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import Sink, append, bootstrap, cuts, decode, lines, module, router_of, wait_until, write
from wishbone.actor.errors import ArgumentError
from wishbone.protocol.csv.decoder import CsvDecoder
from wishbone.protocol.csv.encoder import CsvEncoder
from wishbone.testing import Harness

ROWS = [{"id": "1", "name": "Zoë, B", "note": 'two\n"lines"'}, {"id": "2", "name": "Bo", "note": ""}]
CLEAN = 'id,name,note\n1,"Zoë, B","two\n""lines"""\n2,Bo,\n'
SEMICOLONS = 'id;name;note\n1;Zoë, B;"two\n""lines"""\n2;Bo;\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS,
        SEMICOLONS.replace(";", "\t"),
        "sep=;\n" + SEMICOLONS,
        "\n" + CLEAN + "\n,,\n  \n",
        "Customers\n" + CLEAN,
        "Customers,,\nAs of March,,\n,,\n" + CLEAN,
        "Customers, March\n\n" + SEMICOLONS,
        "Exported by,Al\n\n" + CLEAN,
        "Exported,2027-01-02,\nRows,2,\n,,\n" + CLEAN,
        "Report;;\nDate:;2027-01-02;\n;;\n" + SEMICOLONS,
        CLEAN.replace("note\n", "note\n\n"),
        'id,name,note,,\n1,"Zoë, B","two\n""lines""",,\n2,Bo,,,\n',
        'id, name, note\n1, "Zoë, B", "two\n""lines"""\n2, Bo, \n',
        CLEAN + "id,name,note\n",
    ],
)
def test_a_table_as_people_save_it(text):
    content = text.encode()
    assert decode(CsvDecoder(), content) == decode(CsvDecoder(), content, range(len(content))) == (ROWS, [])


@pytest.mark.parametrize(
    ("content", "ids"),
    [
        (b"Exported,2027-01-02\r\n,\r\nid,name\r\n1,a\r\n", ["1"]),
        (b"id,name\n,\n1,a\n2,b\n", ["1", "2"]),
        (b"id,name\nx,a\n,\ny,b\nz,c\n", ["x", "y", "z"]),
        (b"id,name\r\r\nx,a\r\r\ny,b\r\r\n", ["x", "y"]),
    ],
)
def test_a_title_as_wide_as_the_table_is_told_from_a_header(content, ids):
    for edges in (), range(len(content)):
        payloads, rejects = decode(CsvDecoder(), content, edges)
        assert ([one["id"] for one in payloads], rejects) == (ids, [])


def test_the_header_outlasts_a_first_row_that_is_too_long():
    content = b"a,b\n" + b"x" * 50 + b"\n1,2\n"
    payloads, [reject] = decode(CsvDecoder(buffer_size=20), content, range(len(content)))
    assert (payloads, reject.number) == ([{"a": "1", "b": "2"}], 2)


def test_the_limit_holds_however_the_table_is_cut():
    content = b'a,b\n1,"open\n' + b"1,2\n" * 9 + b"x" * 30 + b",y\n3,4\n"
    for edges in (), range(len(content)):
        payloads, rejects = decode(CsvDecoder(buffer_size=20), content, edges)
        assert ([one["a"] for one in payloads], [one.number for one in rejects]) == ([*"1" * 9, "3"], [2, 12])


@pytest.mark.parametrize(
    ("start", "line", "counts"),
    [(b'a,b\n1,"open\n', b'1,""\n', (3000, 1)), (b"a,b\n", b'1","x\n', (0, 3000)), (b"\n" * 5000, b"\n", (0, 0))],
    ids=["a stray quote", "one on each line", "empty lines"],
)
def test_lines_that_wait_are_not_read_again_and_again(start, line, counts):
    content, began = start + line * 3000, time.process_time()
    assert tuple(map(len, decode(CsvDecoder(), content, range(len(start), len(content), len(line))))) == counts
    assert time.process_time() - began < 1


def test_a_long_header_is_not_kept_with_each_tiny_row():
    header, row = b"a" * 9000 + b",b\n", b"1" * 100 + b"\n"
    rejects = decode(CsvDecoder(), header + row + b"1\n")[1]
    assert [(one.raw, one.is_whole) for one in rejects] == [(header + row, True), (b"1\n", False)]


def test_a_table_of_one_column():
    assert decode(CsvDecoder(), b"name\nAl\nBo\n") == ([{"name": "Al"}, {"name": "Bo"}], [])
    payloads, [reject] = decode(CsvDecoder(), b"name\nDoe, Jane\nBo\n")
    assert (payloads, reject.number) == ([{"name": "Bo"}], 2)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"1", "1 field(s), but the header has 2"),
        (b"1,2,3", "3 field(s)"),
        (b'1,"open', "a quote is never closed"),
        (b'1,"a"b', "bad quoting"),
        (b"1,caf\xe9", "set the protocol's charset"),
        (b'"1,5",x', "a is '1,5', which is not a valid float"),
    ],
)
def test_a_bad_row_fails_alone_with_its_line_and_header(row, reason):
    payloads, [reject] = decode(CsvDecoder(types={"a": "float"}), b"a,b\n1,x\n" + row + b"\n2,y\n")
    assert payloads == [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}]
    assert (reject.number, reject.raw) == (3, b"a,b\n" + row + b"\n")
    assert reason in reject.reason


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"a,a\n1,2\n", "the column 'a' twice"),
        (b"a,b;c\n1,2;3\n", "the delimiter could be"),
        (b"By,Al\n,\nid,name\n1,a\n", "skip_lines to 0 or 2"),
        (b"By,Al\nid,name,note\n1,a,b\n", "set skip_lines"),
        (b"a,,c\n1,2,3\n", "has no name"),
        (b"caf\xe9,b\n1,2\n", "in the header"),
        ("a,b\n1,2\n".encode("utf-16"), "charset"),
    ],
)
def test_a_table_that_cannot_be_trusted_gives_no_event(content, reason):
    payloads, rejects = decode(CsvDecoder(), content)
    assert payloads == []
    assert reason in rejects[0].reason


def test_options():
    assert decode(CsvDecoder(columns=["a", "b"], delimiter=":"), b"1:2\n")[0] == [{"a": "1", "b": "2"}]
    assert decode(CsvDecoder(skip_lines=1, charset="cp1252"), b"by,me\na,b\n\xe9,2\n")[0] == [{"a": "é", "b": "2"}]
    assert (
        decode(CsvDecoder(types={"a": "%d.%m.%Y"}, timezone="Europe/Berlin"), b"a,b\n02.01.1970,\n")[0][0]["a"] == 82800
    )


@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%m", "%Q"])
def test_a_time_format_that_reads_nothing_is_refused(pattern):
    with pytest.raises(ArgumentError, match="has a code twice, or"):
        CsvDecoder(types={"a": pattern})


@pytest.mark.parametrize(("content", "advice"), [(b"DAY,n\n,1", "it has DAY, n"), (b"day,n\n1/2/2027,1", "%d/%m/%Y")])
def test_a_typed_column_that_fails_says_what_to_change(content, advice):
    assert advice in decode(CsvDecoder(types={"day": "timestamp"}), content)[1][0].reason


pieces = st.lists(
    st.sampled_from([b"\n", b"\r\n", b",", b";", b'"', b"a", b"b", b" ", b"\xff", b"\xef\xbb\xbf"]), max_size=40
)


@given(pieces.map(b"".join), cuts)
def test_any_cutting_gives_the_same_events(content, cuts):
    assert decode(CsvDecoder(), content, cuts) == decode(CsvDecoder(), content)


@given(st.lists(st.sampled_from([b"a,b", b"On:,1.2.27", b"a,b,c", b"a;b", b"1,2", b"a", b",", b""])).map(b"\n".join))
def test_any_cutting_finds_the_same_header(content):
    assert decode(CsvDecoder(), content, range(len(content))) == decode(CsvDecoder(), content)


@given(st.lists(st.tuples(*[st.text('ab",;\n', min_size=1).filter(lambda text: text.strip(',;"\n'))] * 2), min_size=1))
def test_what_is_written_is_read_back(cells):
    rows, encoder = [{"x": x, "y": y} for x, y in cells], CsvEncoder()
    records = [encoder.encode(row) for row in rows]
    assert decode(CsvDecoder(), encoder.header() + b"\n".join(records)) == (rows, [])


def test_each_file_has_one_header_and_text_is_no_formula():
    for rows in [{"a": "=1+1", "b": -1}, {"b": "-2", "a": "@x"}], [{"a": None, "b": {"n": True}}, {"a": 1, "c": 2}]:
        with Harness("output.file", {"path": "out"}, protocol="csv") as output:
            output.send(*rows)
            failed = output.data("_failed")
    assert lines("out") == ["a,b", "'=1+1,-1", "'@x,-2", ',"{""n"":true}"']
    assert failed == [{"a": 1, "c": 2}]
    with Harness("output.file", {"path": "out"}, protocol="csv") as output:
        output.send({"b": 1, "a": 2})
        assert "has another header" in output.events("_failed")[0].errors["module"][2]


def test_stdout_has_a_header(cli):
    bootstrap({"in": module("input.stdin", "json"), "out": module("output.stdout", "csv", selection="data")})
    assert cli.start(stdin='{"a": 1}\n{"a": 2}\n').stdout == "a\n1\n2\n"


def test_a_followed_table_keeps_its_header_across_a_restart():
    write("in.csv", "Title;\na;b\n")
    for number in "12":
        append("in.csv", f"{number};x\n")
        with router_of(
            {"in": module("input.file", "csv", path="in.csv", follow=True), "sink": Sink}, state_dir="state"
        ) as router:
            wait_until(lambda router=router: router.modules["sink"].events)
        assert router.modules["sink"].data == [{"a": number, "b": "x"}]
