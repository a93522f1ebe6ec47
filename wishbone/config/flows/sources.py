"""The actions that start a flow."""

import glob
import os

from wishbone.config.draft import Draft, Ends, Mistake, literal
from wishbone.config.flows.section import Section

_MONITORS = {"create": "created", "modify": "modified", "delete": "deleted", "move": "moved"}
# Flows has no limit; ours is only there to bound memory.
MAX_BUFFERED = 1_000_000


def timer(draft: Draft, section: Section) -> Ends:
    arguments = {"interval": section.number("delay"), "payload": literal(f"TIMER : {section.name}")}
    return draft.chain(draft.add("", "input.timer", arguments))


def cron(draft: Draft, section: Section) -> Ends:
    fields = section.need("crontab_schedule").split()
    schedule = " ".join(fields[5:] + fields[:5])
    return draft.chain(draft.add("", "input.cron", {"cron": schedule, "payload": literal(f"CRON : {section.name}")}))


def alarm(draft: Draft, section: Section) -> Ends:
    moment = section.moment("date", "%d/%m/%Y %H:%M", "%d/%m/%Y %H:%M:%S")
    return draft.chain(draft.add("", "input.timer", {"at": str(moment), "payload": "ALARM"}))


def readfile(draft: Draft, section: Section) -> Ends:
    return draft.chain(draft.add("", "input.file", {"path": _path(section), "wait": True}, protocol=_lines(draft)))


def tail(draft: Draft, section: Section) -> Ends:
    arguments = {"path": _path(section), "follow": True, "start_at": "end"}
    steps = [draft.add("", "input.file", arguments, protocol=_lines(draft))]
    if section.get("regex_new_buffer", "regex"):
        start = section.regex("regex_new_buffer", "regex")
        joining = {"start": start, "separator": "", "timeout": section.number("timeout", 3), "max_lines": MAX_BUFFERED}
        steps.append(draft.add("records", "process.multiline", joining))
    return draft.chain(*steps)


def watchdog(draft: Draft, section: Section) -> Ends:
    monitor = section.need("monitor").lower()
    if monitor not in (*_MONITORS, "any"):
        raise Mistake(f"monitor must be one of {', '.join(_MONITORS)} and any, not {monitor!r}", "monitor")
    arguments = {
        "path": literal(section.need("input")),
        "events": [_MONITORS[monitor]] if monitor != "any" else None,
        "recursive": section.get("option").lower() == "recursive" or None,
        "patterns": _globs(section.get("patterns")),
        "exclude": _globs(section.get("ignore_patterns")),
        "ignore_case": not section.has("case_sensitive"),
        "directories": not section.has("ignore_directories", "ignore_directory"),
        "settle": section.read("timeout", float, "a number") if section.get("timeout") else None,
        "destination": "file",
    }
    return draft.chain(draft.add("", "input.watch", arguments), draft.set("text", ("data", "")))


def _path(section: Section) -> str:
    path = section.need("input")
    return literal(glob.escape(path) if glob.has_magic(path) and not os.path.exists(path) else path)


def _globs(text: str) -> list[str] | None:
    """Flows matches a pattern against the end of a path."""
    return [literal(form) for one in text.split() for form in ([one, f"*/{one}"] if "/" in one else [one])] or None


def _lines(draft: Draft) -> str:
    return draft.define("protocols", "lines", "plain", keep_newline=True, keep_empty=True, bad_bytes="ignore")
