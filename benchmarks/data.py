"""Inputs for the benchmarks, made once from a seed."""

import json
import random
import shutil
from pathlib import Path

WORK = Path(__file__).parent / ".work"

_STATUSES = [200] * 30 + [201, 204, 301, 304, 304, 401, 404, 404, 500, 503]
_AGENTS = ["curl/8.5.0", "okhttp/4.12.0", "Go-http-client/2.0", "Firefox/133.0"]
_MESSAGES = [
    "request served from the cache of the edge server",
    "upstream answered after one retry on a new socket",
    "session renewed for the user before it expired",
]


def json_lines(lines, shape="access"):
    """Return a file of JSON lines of about 220 bytes each, in one of the SHAPES."""
    path = WORK / f"{shape}-{lines}.jsonl"
    if not path.exists():
        WORK.mkdir(exist_ok=True)
        chance = random.Random(7)
        with open(path.with_suffix(".part"), "w") as file:
            file.writelines(
                json.dumps(SHAPES[shape](number, chance), separators=",:") + "\n" for number in range(lines)
            )
        path.with_suffix(".part").rename(path)
    return path


def repeated_json_lines(lines, copies, folder):
    with open(folder / "in.jsonl", "wb") as whole:
        for _ in range(copies):
            with open(json_lines(lines), "rb") as part:
                shutil.copyfileobj(part, whole)
    return folder / "in.jsonl"


def _time(number):
    return f"2026-03-01T{number // 3_600_000 % 24:02}:{number // 60_000 % 60:02}:{number // 1000 % 60:02}Z"


def _service_record(number, chance):
    """Eight fields, mostly text."""
    return {
        "id": number,
        "time": _time(number),
        "host": f"web-{chance.randrange(20):02}",
        "request": f"{chance.getrandbits(128):032x}",
        "path": f"/api/items/{chance.randrange(10**6)}",
        "status": chance.choice(_STATUSES),
        "seconds": round(chance.random(), 3),
        "message": chance.choice(_MESSAGES),
    }


def _access_record(number, chance):
    """Thirteen short fields, two of them nested."""
    return {
        "id": number,
        "time": _time(number),
        "host": f"web-{chance.randrange(20):02}",
        "client": f"203.0.113.{chance.randrange(255)}",
        "method": chance.choice(["GET", "GET", "GET", "POST"]),
        "path": f"/api/items/{chance.randrange(10**6)}",
        "status": chance.choice(_STATUSES),
        "bytes": chance.randrange(10**5),
        "seconds": round(chance.random(), 3),
        "user": {"id": chance.randrange(10**5), "plan": chance.choice(["free", "team"])},
        "agent": chance.choice(_AGENTS),
    }


SHAPES = {"service": _service_record, "access": _access_record}
