"""Reads an INI file in the dialect of Python's configparser, and remembers the line of every key."""

import re
from pathlib import Path

from wishbone.config.document import Document
from wishbone.config.problems import ConfigError, Place, Problem

_HEADER = re.compile(r"\s*\[(.+)\]")


def looks_like_ini(path: str) -> bool:
    """Say whether a file starts with a `[section]` line, or with `key =`."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(1_000_000)
    except OSError:
        return False
    meaningful = (line for line in text.splitlines() if line.strip() and line.lstrip()[0] not in "#;")
    return bool(re.match(r"\s*(\[[^\]\n]+\]\s*([#;]|$)|\w+\s*=)", next(meaningful, "")))


def read_ini(path: str) -> Document:
    """Return sections of keys in lower case. A key without a value is None, and `[DEFAULT]` is inherited."""
    import configparser

    parser = configparser.RawConfigParser(allow_no_value=True, delimiters="=")
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        parser.read_string(text, path)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError([Problem(Place(path, {(): line}), "the file is not UTF-8 text")]) from None
    except (configparser.Error, AttributeError) as error:
        line = getattr(error, "lineno", None) or next(iter(getattr(error, "errors", ())), (1,))[0]
        raise ConfigError([Problem(Place(path, {(): line}), _explain(error))]) from None
    root, section = Place(path, {}), ""
    for number, content in enumerate(text.split("\n"), 1):
        if header := _HEADER.match(content):
            root.lines[(section := header[1]),] = number
        else:
            root.lines.setdefault((section, content.partition("=")[0].strip().lower()), number)
    return Document({name: dict(parser[name]) for name in parser.sections()}, root, [])


def _explain(error: Exception) -> str:
    import configparser

    match error:
        case configparser.MissingSectionHeaderError():
            return "this key stands before any [section]"
        case configparser.DuplicateSectionError():
            return f"the section [{error.section}] is there twice"
        case configparser.DuplicateOptionError():
            return f"[{error.section}] has the key {error.option} twice"
    return "this is neither a [section] nor a key; an indented line continues a value, so it cannot follow a flag"
