"""Finding a table's delimiter and header, in files as people save them."""

import csv
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

DELIMITERS = ",;\t|"
# How many lines that hold something may stand above the header.
MAX_TITLE_LINES = 10


class Layout(NamedTuple):
    delimiter: str
    # How many lines come before the header.
    skipped: int
    # Why no row can be trusted, if so.
    trouble: str | None = None


def find_layout(lines: list[str], delimiter: str | None, *, may_have_title: bool, is_complete: bool) -> Layout | None:
    """Decide from the first lines, or return None if it takes more of them."""
    filled = [(at, line) for at, line in enumerate(lines) if line.strip(DELIMITERS + ' "\r\n')][: MAX_TITLE_LINES + 2]
    # Excel reads this line, so programs write it.
    if filled and (first := filled[0][1].rstrip("\r\n")).lower().startswith("sep=") and len(first) == len("sep=,"):
        return Layout(first[-1], filled[0][0] + 1)
    has_all = is_complete or len(filled) == MAX_TITLE_LINES + 2
    for place, (at, line) in enumerate(filled[: MAX_TITLE_LINES + 1 if may_have_title else 1]):
        widths = {one: _width(line, one) for one in delimiter or DELIMITERS}
        if (widest := max(widths.values())) < 2:
            continue
        best = [one for one in widths if widths[one] == widest]
        is_plain = len([one for one in widths if widths[one] > 1]) == 1
        if not place and is_plain and not _reads_as_prose(line, best[0]):
            return Layout(best[0], at)
        if place + 1 == len(filled) and not has_all:
            return None
        following = filled[place + 1][1] if place + 1 < len(filled) else line
        agreeing = [one for one in widths if widths[one] > 1 and len(_cells(following, one)) == len(_cells(line, one))]
        if len(agreeing) > 1:
            return Layout(
                best[0], at, f"the delimiter could be {' or '.join(map(repr, agreeing))}; set the protocol's delimiter"
            )
        if agreeing and not (place and _reads_as_prose(line, agreeing[0])):
            return Layout(agreeing[0], at)
    if filled and not has_all and may_have_title:
        return None
    return Layout(delimiter or ",", 0) if filled or is_complete else None


def header_trouble(names: list[str]) -> str | None:
    if repeated := [name for name, times in Counter(names).items() if name and times > 1]:
        return f"the header has the column {repeated[0]!r} twice"
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter))
    return []


def _width(line: str, delimiter: str) -> int:
    return sum(bool(cell.strip()) for cell in _cells(line, delimiter))


def _reads_as_prose(line: str, delimiter: str) -> bool:
    """A title such as `Sales, March` and a name such as `Doe, Jane` have a space after the comma."""
    return any(cell.startswith(" ") for cell in _cells(line, delimiter))
