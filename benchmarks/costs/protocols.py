"""Each decoder reads a file that is in the cache, and each encoder writes to /dev/null."""

import csv
import gzip
import io
import os
import re
from datetime import datetime

import msgpack
import msgspec
from data import WORK

from costs.cases import case, chain_of, custom, output, source, step
from costs.shapes import LINES, RECORDS, SMALL
from wishbone.config.blueprint import ProtocolEntry

INPUT = WORK / "costs-input"
_decode, _encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
_COLUMNS = "id", "shop", "status", "total", "note"


def reading(name, protocol, content_of, path=INPUT, **options):
    def steps(items):
        path.write_bytes(content_of(items))
        return [step("input.file", protocol, path=str(path))]

    return source(name, steps, **options)


def text_of(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def _flat(items):
    return [{name: item[name] for name in _COLUMNS} for item in items]


def _table_of(items):
    writer = csv.DictWriter(text := io.StringIO(), _COLUMNS)
    writer.writeheader()
    writer.writerows(items)
    return text.getvalue().encode()


@reading("input.file, decode.plain", "plain", text_of, on=LINES)
def _(_lines):
    with open(INPUT, encoding="utf-8") as file:
        for line in file:
            yield line.rstrip("\n")


@reading("input.file, gzip", "plain", lambda lines: gzip.compress(text_of(lines), 1), WORK / "costs.gz", on=LINES[:1])
def _(_lines):
    with gzip.open(WORK / "costs.gz", "rt", encoding="utf-8") as file:
        for line in file:
            yield line.rstrip("\n")


@reading("decode.json", "json", msgspec.json.Encoder().encode_lines)
def _(_items):
    with open(INPUT, "rb") as file:
        for line in file:
            yield _decode(line)


@reading("decode.msgpack", "msgpack", lambda items: b"".join(map(msgpack.packb, items)))
def _(_items):
    with open(INPUT, "rb") as file:
        yield from msgpack.Unpacker(file)


@reading("decode.csv", "csv", _table_of, given=_flat, on=RECORDS[::2])
def _(_items):
    with open(INPUT, encoding="utf-8", newline="") as file:
        names = next(rows := csv.reader(file))
        for row in rows:
            yield dict(zip(names, row, strict=True))


def _typed(items):
    INPUT.write_bytes(_table_of(items))
    protocols = {"typed": ProtocolEntry("csv", {"types": {"id": "int", "total": "float"}})}
    return lambda _source, sink: chain_of([step("input.file", "typed", path=str(INPUT)), sink], protocols=protocols)


@custom("decode.csv, with types", _typed, given=_flat, on=SMALL)
def _(_items):
    with open(INPUT, encoding="utf-8", newline="") as file:
        names = next(rows := csv.reader(file))
        for row in rows:
            record = dict(zip(names, row, strict=True))
            record["id"], record["total"] = int(record["id"]), float(record["total"])
            yield record


def _syslog(name, head, pattern, time_of):
    def content_of(lines):
        return text_of(head.format(at // 60 % 60, at % 60) + line for at, line in enumerate(lines))

    @reading(f"decode.syslog, {name}", "syslog", content_of, on=LINES, is_compared=False)
    def _(_lines):
        match = re.compile(pattern).match
        with open(INPUT, encoding="utf-8") as file:
            for line in file:
                record = match(line).groupdict()
                record["facility"], record["severity"] = divmod(int(record.pop("priority")), 8)
                record["time"] = time_of(record["time"]).timestamp()
                yield record


_syslog(
    "RFC 5424",
    "<134>1 2026-03-01T10:{:02}:{:02}.123Z web-1 shop 412 - - ",
    r"<(?P<priority>\d+)>1 (?P<time>\S+) (?P<host>\S+) (?P<app>\S+) (?P<pid>\S+) "
    r"(?P<id>\S+) (?P<data>-) (?P<message>.*)",
    datetime.fromisoformat,
)
_syslog(
    "RFC 3164",
    "<134>Jan  1 10:{:02}:{:02} web-1 shop[412]: ",
    r"<(?P<priority>\d+)>(?P<time>.{15}) (?P<host>\S+) (?P<app>[^\[]+)\[(?P<pid>\d+)\]: (?P<message>.*)",
    lambda text: datetime.strptime(f"2026 {text}", "%Y %b %d %H:%M:%S"),
)


@case("decode.dummy", step("process.decode", "dummy"), given=lambda lines: [line.encode() for line in lines], on=LINES)
def _(messages):
    for message in messages:
        yield message.decode()


def writing(name, protocol, encode, **options):
    @output(name, step("output.file", protocol, path=os.devnull), **options)
    def _(items):
        with open(os.devnull, "wb") as file:
            for item in items:
                yield file.write(encode(item))


writing("encode.plain, encode.binary, encode.dummy", "plain", lambda line: f"{line}\n".encode(), on=LINES)
writing("encode.plain, of records", "plain", lambda item: _encode(item) + b"\n")
writing("encode.json", "json", lambda item: _encode(item) + b"\n")
writing(
    "encode.json, with nulls",
    "json",
    lambda item: _encode(item) + b"\n",
    given=lambda items: [{**item, "coupon": None} for item in items],
)
writing("encode.msgpack", "msgpack", msgpack.Packer().pack)


@output("encode.csv", step("output.file", "csv", path=os.devnull), given=_flat, on=RECORDS[::2])
def _(items):
    with open(os.devnull, "w", encoding="utf-8", newline="") as file:
        write = csv.writer(file).writerow
        for item in items:
            yield write([item[name] for name in _COLUMNS])
