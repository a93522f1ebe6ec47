"""Edits of events, shared by `process.modify` and the module functions.

Each takes a batch and its operands and returns the changed batch.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from itertools import repeat
from typing import Any, NewType

from wishbone.actor.batch import Batch
from wishbone.actor.errors import FieldError
from wishbone.actor.paths import parse_path, read_each
from wishbone.actor.template import Template
from wishbone.actor.values import MISSING, kind_of, missing_in
from wishbone.function.placeholders import positional
from wishbone.function.times import format_time

# Paths of a field to read, and of one to write.
Source = NewType("Source", str)
Target = NewType("Target", str)
Pattern = re.Pattern[str]


def set_value(batch: Batch, value: Template, key: Target) -> Batch:
    if value.is_constant:
        return batch.set(key, value.source)
    return batch.set_each(key, value.render_batch(batch))


def copy(batch: Batch, source: Source, to: Target, fallback: Template) -> Batch:
    found = batch.get(source)
    lacking = batch.keep([value is MISSING for value in found])
    fallbacks = iter(fallback.render_batch(lacking))
    return batch.set_each(to, [next(fallbacks) if value is MISSING else value for value in found])


def delete(batch: Batch, key: Target) -> Batch:
    return batch.delete(key)


def add_item(batch: Batch, item: Template, key: Target) -> Batch:
    def add(items: Any, new: Any) -> list[Any]:
        return [*_expect(list, items, key), new]

    return _derive(batch, key, add, key, item)


def del_item(batch: Batch, item: Template, key: Target) -> Batch:
    def remove(items: Any, unwanted: Any) -> list[Any]:
        rest = list(_expect(list, items, key))
        if unwanted not in rest:
            raise FieldError(f"{key} does not hold {unwanted!r}")
        rest.remove(unwanted)
        return rest

    return _derive(batch, key, remove, key, item)


def lowercase(batch: Batch, key: Target, to: Target | None = None) -> Batch:
    return _derive(batch, to or key, lambda text: _expect(str, text, key).lower(), key)


def uppercase(batch: Batch, key: Target, to: Target | None = None) -> Batch:
    return _derive(batch, to or key, lambda text: _expect(str, text, key).upper(), key)


def extract(batch: Batch, to: Target, regex: Pattern, source: Source) -> Batch:
    def groups(text: Any) -> dict[str, Any]:
        if match := regex.match(_expect(str, text, source)):
            return match.groupdict()
        raise FieldError(f"{source} does not match {regex.pattern}")

    return _derive(batch, to, groups, source)


def replace(batch: Batch, regex: Pattern, replacement: Template, key: Target) -> Batch:
    def substitute(value: Any, new: Any) -> str:
        # Only the file's own text may hold back-references; text from an event is literal.
        return regex.sub(str(new) if replacement.is_constant else lambda _: str(new), str(value))

    return _derive(batch, key, substitute, key, replacement)


def join(batch: Batch, source: Source, separator: Template, to: Target) -> Batch:
    return _derive(batch, to, lambda items, between: str(between).join(_expect(list, items, source)), source, separator)


def merge(batch: Batch, first: Source, second: Source, to: Target) -> Batch:
    def concatenate(head: Any, tail: Any) -> Any:
        return head + _expect(str if isinstance(head, str) else type(_expect(list, head, first)), tail, second)

    return _derive(batch, to, concatenate, first, second)


def template(batch: Batch, to: Target, placeholders: str, source: Source) -> Batch:
    text, paths = positional(placeholders)
    mappings = batch.compute(_expect, repeat(dict), batch.require(source), repeat(source))
    columns = [read_each(mappings, parse_path(path)) for path in paths]
    for path, column in zip(paths, columns, strict=True):
        for position in missing_in(column):
            batch.fail(position, FieldError(f"nothing fills {{{path}}}"))
    return batch.set_each(to, batch.compute(text.format, *columns or [mappings]))


def time(batch: Batch, to: Target, tokens: str) -> Batch:
    # The events of a batch mostly have the same time.
    return _derive(batch, to, cache(partial(format_time, tokens=tokens)), "timestamp")


def _derive(batch: Batch, to: str, function: Callable[..., Any], *operands: str | Template) -> Batch:
    columns = [batch.require(one) if isinstance(one, str) else one.render_batch(batch) for one in operands]
    return batch.set_each(to, batch.compute(function, *columns))


def _expect(kind: type[Any], value: Any, path: str) -> Any:
    if not isinstance(value, kind):
        raise FieldError(f"{path} is {kind_of(value)}, not {kind_of(kind())}")
    return value
