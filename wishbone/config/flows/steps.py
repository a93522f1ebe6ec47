"""The actions that change, test or count messages."""

import os
import re

from wishbone.config.draft import Draft, Ends, Mistake, as_template_text, literal, quoted
from wishbone.config.flows.section import Section
from wishbone.config.flows.sources import MAX_BUFFERED

_WEEKDAYS = "mon", "tue", "wed", "thu", "fri", "sat", "sun"
_OPERATIONS = "<", "<=", ">", ">=", "==", "!=", "%"
_INTEGER = r"\s*(?P<%s>[-+]?\d+)\s*"


def pass_on_interval(draft: Draft, section: Section) -> Ends:
    def moment(key: str, source: str, target: str) -> str | None:
        return f"{section.moment(key, source):{target}}" if section.get(key, default="*") != "*" else None

    def numbers(key: str, allowed: range) -> list[int] | None:
        def parse(text: str) -> list[int]:
            return [allowed[allowed.index(int(word))] for word in text.split()]

        is_given = section.get(key, default="*") != "*"
        return section.read(key, parse, f"numbers from {allowed[0]} to {allowed[-1]}") if is_given else None

    arguments = {
        **{key: moment(key, "%d/%m/%Y", "%Y-%m-%d") for key in ("start_date", "end_date")},
        **{key: moment(key, "%H:%M", "%H:%M") for key in ("start_time", "end_time")},
        "weekdays": [_WEEKDAYS[day] for day in numbers("weekdays", range(7)) or ()] or None,
        "days": numbers("day", range(1, 32)),
        "months": numbers("month", range(1, 13)),
    }
    return draft.chain(draft.add("", "flow.gate", arguments))


def substring(draft: Draft, section: Section) -> Ends:
    subtype, text = section.get("subtype", default="cut"), ""
    if subtype in ("cut", "cuts"):
        text = (
            f"{{{{ data[{max(section.number('from', 0), 0)}:{section.number('to') if section.get('to') else ''}] }}}}"
        )
    elif subtype == "split":
        text = f"{{{{ data.split({quoted(section.need('separator'))})[{section.number('item', 1) - 1}] }}}}"
    return draft.chain(draft.set("", ("data", text)))


def append_variable_by_time(draft: Draft, section: Section) -> Ends:
    times = [key for key in section.keys if re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", key)]
    if not times:
        raise Mistake("this action needs keys such as 08:00 = 10")
    values = sorted(((key.zfill(5), quoted(section.get(key))) for key in times), reverse=True)
    choice = "".join(f"{value} if tmp.now >= '{time}' else " for time, value in values) + values[0][1]
    separator = re.sub(r'^"(.+)"$', r"\1", section.get("separator", default=";"))
    now = "{{ strftime(epoch(), 'HH:mm', 'local') }}"
    return draft.chain(
        draft.set("", ("tmp.now", now), ("data", f"{{{{ data }}}}{as_template_text(separator)}{{{{ {choice} }}}}"))
    )


def buffer(draft: Draft, section: Section) -> Ends:
    arguments = {"start": section.regex("regex_new_buffer"), "separator": "", "timeout": 0, "max_lines": MAX_BUFFERED}
    # All senders share one buffer.
    return draft.chain(draft.add("", "process.multiline", arguments | {"key": "{{ 'all' }}"}))


def check_if(draft: Draft, section: Section) -> Ends:
    if (operation := section.need("operation")) not in _OPERATIONS:
        raise Mistake(f"operation must be one of {' '.join(_OPERATIONS)}%, not {operation!r}", "operation")
    separator = re.escape(section.get("separator", default=";"))
    second = f"(?:{separator}{_INTEGER % 'limit'}(?:{separator}.*)?){'?' if section.get('limit') else ''}"
    reading = {"regex": literal(f"(?s)^{_INTEGER % 'value'}{second}$"), "types": {"value": "int", "limit": "int"}}
    limit = (
        f"({section.number('limit')} if data.limit is none else data.limit)" if section.get("limit") else "data.limit"
    )
    test = f"{{{{ data.value {operation} {limit}{' == 0' * (operation == '%')} }}}}"
    output = section.get("output")
    text = "{{ data.value | string }}".join(map(as_template_text, output.split("{value}") if output else ["", ""]))
    steps = draft.add("numbers", "process.parse", reading), draft.add("", "flow.filter", {"when": test})
    return draft.chain(*steps, draft.set("text", ("data", text)))


def count(draft: Draft, section: Section) -> Ends:
    interval = section.number("timeout", 0) or None
    counter = draft.add(
        "", "process.counter", {"interval": interval, "reset": (interval and section.has("partial")) or None}
    )
    return draft.chain(counter, draft.set("text", ("data", "{{ data | string }}")))


def filter_(draft: Draft, section: Section) -> Ends:
    path = section.get("regexes_file", "regex_file")
    tests = {
        "regex": section.regex("regex") if section.get("regex") else None,
        "regex_file": literal(os.path.abspath(path)) if path else None,
    }
    flags = {
        "ignore_case": section.has("ignorecase") or None,
        "invert": section.get("subtype") == "invert" or section.has("invert") or None,
    }
    return draft.chain(
        draft.add("", "flow.filter", (tests if any(tests.values()) else {"when": "{{ false }}"}) | flags)
    )


def hash_(draft: Draft, section: Section) -> Ends:
    return draft.chain(draft.set("", ("data", "{{ data | hash('md5') }}")))
