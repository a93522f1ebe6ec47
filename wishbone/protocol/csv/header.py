"""Finding a table's delimiter and header, in files as people save them."""

import csv
import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

DELIMITERS = ",;\t|"
# How many lines that hold something may stand above the header.
MAX_TITLE_LINES = 10

_NUMBER_OR_TIME = re.compile(r"[-+$€£]?\d[\d\s.,:/TZ+%-]*")
_DATE = re.compile(r"\d+[-./]\d+[-./]\d+")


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
    layout = _first_wide_line(filled, delimiter, may_have_title=may_have_title, is_complete=is_complete)
    if layout and may_have_title and not layout.trouble:
        return _past_wide_title(lines, layout, delimiter, is_complete=is_complete)
    return layout


def _first_wide_line(
    filled: list[tuple[int, str]], delimiter: str | None, *, may_have_title: bool, is_complete: bool
) -> Layout | None:
    has_all = is_complete or len(filled) == MAX_TITLE_LINES + 2
    for place, (at, line) in enumerate(filled[: MAX_TITLE_LINES + 1 if may_have_title else 1]):
        widths = {one: len(_filled_cells(line, one)) for one in delimiter or DELIMITERS}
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


def _past_wide_title(lines: list[str], layout: Layout, delimiter: str | None, *, is_complete: bool) -> Layout | None:
    """What looks like the header may be a title of several cells, if an empty row parts it from the table."""
    start = layout.skipped
    cells = _filled_cells(lines[start], layout.delimiter) if start < len(lines) else []
    if len(cells) < 2:
        return layout
    is_caption = cells[0].endswith(":") or (len(cells) == 2 and bool(_DATE.match(cells[1])))
    # An ordinary header is settled by the next line, so that a stream's first row does not wait.
    reach = start + 1 + (MAX_TITLE_LINES if is_caption else 1)
    gap = next((at for at in range(start + 1, min(reach, len(lines))) if _is_empty_row(lines[at])), None)
    if gap is None:
        return layout if is_complete or len(lines) >= reach else None
    below = next((at for at in range(gap, len(lines)) if not _is_empty_row(lines[at])), None)
    if below is None:
        return layout if is_complete else None
    others = max((_filled_cells(lines[below], one) for one in delimiter or DELIMITERS), key=len)
    are_names = len(others) > 1 and not any(_NUMBER_OR_TIME.fullmatch(one) or one.endswith(":") for one in others)
    is_wider = len(others) > len(cells)
    # One sign of a title leaves a doubt; two settle it.
    if is_caption + are_names + is_wider >= 2:
        table = find_layout(lines[below:], delimiter, may_have_title=False, is_complete=is_complete)
        return table and table._replace(skipped=below + table.skipped)
    if not is_caption and not are_names:
        return layout
    if below + 1 == len(lines):
        return layout if is_complete else None
    # Some programs write an empty line after every row.
    if not is_caption and _is_empty_row(lines[below + 1]):
        return layout
    advice = f"set the protocol's skip_lines to {start} or {below}"
    return layout._replace(trouble=f"the header could be line {start + 1} or {below + 1}; {advice}")


def header_trouble(names: list[str]) -> str | None:
    if repeated := [name for name, times in Counter(names).items() if name and times > 1]:
        return f"the header has the column {repeated[0]!r} twice"
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter))
    return []


def _filled_cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in _cells(line, delimiter) if cell.strip()]


def _is_empty_row(line: str) -> bool:
    """An odd quote opens a cell that goes on in the next line."""
    return not line.strip(DELIMITERS + ' "\r\n') and not line.count('"') % 2


def _reads_as_prose(line: str, delimiter: str) -> bool:
    """A title such as `Sales, March` and a name such as `Doe, Jane` have a space after the comma."""
    return any(cell.startswith(" ") for cell in _cells(line, delimiter))
