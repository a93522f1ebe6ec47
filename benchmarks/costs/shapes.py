"""Orders from a shop, and lines of its log: each small, large, and outside ASCII."""

import json
import random
from functools import cache
from itertools import cycle, islice

from wishbone.protocol.base import CHUNK_BYTES

RECORDS = ("record", "20 KB record", "non-ASCII record")
LINES = ("50-byte line", "20 KB line", "non-ASCII line")
SMALL, KEYS = RECORDS[:1], ("distinct keys",)
MILLION = 1_000_000

_ASCII = "parcel left at the door of the neighbour because nobody answered"
_OTHER = "δέμα αφέθηκε στην πόρτα 荷物を 玄関に 置きました посылка двери größer 📦"
_POOL_BYTES = 4_000_000


def _record(number, chance, words, items):
    return {
        "id": number,
        "shop": f"{words[number % 5]}-{number % 12}",
        "status": chance.choice([200, 200, 200, 404, 500]),
        "total": round(chance.uniform(1, 500), 2),
        "note": " ".join(chance.choices(words, k=6)),
        "labels": chance.sample(words, 3),
        "customer": {"name": chance.choice(words), "since": chance.randrange(2000, 2027)},
        "items": [
            {
                "sku": chance.randrange(10**6),
                "count": chance.randrange(9),
                "about": {"text": " ".join(chance.choices(words, k=7))},
            }
            for _ in range(items)
        ],
    }


def _line(number, chance, words, length):
    return f"{number % 10**6:06} {chance.choice([200, 404, 500])} {' '.join(chance.choices(words, k=length))}"


@cache
def _pool(shape):
    chance, words, is_large = random.Random(3), (_OTHER if "non-ASCII" in shape else _ASCII).split(), "20 KB" in shape
    make, size = (_line, 3400 if is_large else 7) if shape in LINES else (_record, 225 if is_large else 1)
    length = len(json.dumps(make(0, chance, words, size), ensure_ascii=False).encode())
    return [make(number, chance, words, size) for number in range(_POOL_BYTES // length)], length


def items_of(shape, count):
    if shape in KEYS:
        return [{"id": f"customer-{number * 7919:x}", "total": number % 100} for number in range(count)]
    return list(islice(cycle(_pool(shape)[0]), count))


def batch_size_of(shape):
    """As many as one read of a file would give."""
    return 1000 if shape in KEYS else CHUNK_BYTES // _pool(shape)[1]
