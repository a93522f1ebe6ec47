"""A component's manual, in Markdown, from its constructor, queues and docstring."""

import inspect
import json
from collections.abc import Iterator
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct

from wishbone.actor.arguments import Trait
from wishbone.actor.module import Module, declared_ports
from wishbone.actor.ports import Input, Inputs, Port
from wishbone.actor.values import MISSING
from wishbone.config.signature import REQUIRED, Signature, members_of, signature_of, split

_TYPE_NAMES = {str: "text", int: "integer", float: "number", bool: "boolean", dict: "mapping", list: "list"}


def summary_of(component: Any) -> str:
    return " ".join(_docstring(component).partition("\n\n")[0].split())


def own_signature(component: Any) -> Signature:
    """A module is given its config first, a module function the templates, a plain function the data."""
    is_given_one = not isinstance(component, type) or issubclass(component, Module) or hasattr(component, "apply_batch")
    return signature_of(component, int(is_given_one))


def manual_of(name: str, component: Any) -> str:
    sections = [f"## {name}", _docstring(component)]
    sections.append(_table("Argument | Type | Default | Meaning", list(_argument_rows(own_signature(component)))))
    if isinstance(component, type) and issubclass(component, Module):
        sections.append(_table("Queue | Direction | Carries", list(_queue_rows(component))))
    return "\n\n".join(filter(None, sections)) + "\n"


def _docstring(component: Any) -> str:
    return inspect.cleandoc(component.__doc__ or "")


def _table(heading: str, rows: list[tuple[str, ...]]) -> str:
    lines = [f"| {heading} |", "|---" * (heading.count("|") + 1) + "|"]
    return "\n".join(lines + [f"| {' | '.join(row)} |" for row in rows]) if rows else ""


def _argument_rows(signature: Signature, prefix: str = "") -> Iterator[tuple[str, ...]]:
    for name, parameter in signature.parameters.items():
        yield f"`{prefix}{name}`", _type_name(parameter.annotation), _default(parameter.default), parameter.doc
        kind = split(parameter.annotation)[0]
        step = {list: "[]", dict: ".*"}.get(get_origin(kind), "")
        for inner in kind, *get_args(kind), *(member for one in get_args(kind) for member in get_args(one)):
            if isinstance(inner, type) and issubclass(inner, Struct):
                yield from _argument_rows(signature_of(inner), f"{prefix}{name}{step}.")


def _default(value: Any) -> str:
    if value is REQUIRED:
        return "required"
    return "" if value is None or value is MISSING else f"`{json.dumps(value, default=lambda _: {})}`"


def _type_name(annotation: Any) -> str:
    kind, marks = split(annotation)
    if traits := [mark for mark in marks if isinstance(mark, Trait) and mark is not Trait.PER_EVENT]:
        name = str(traits[0].value)
    elif get_origin(kind) in (Union, UnionType):
        name = " or ".join(_type_name(member) for member in members_of(kind))
    elif get_origin(kind) is Literal:
        name = ", ".join(f"`{choice}`" for choice in get_args(kind))
    elif isinstance(kind, type) and issubclass(kind, Struct):
        name = "mapping"
    else:
        name = _TYPE_NAMES.get(get_origin(kind) or kind, "any")
    return f"{name}, per event" if Trait.PER_EVENT in marks else name


def _queue_rows(module_class: type[Module]) -> Iterator[tuple[str, ...]]:
    for port in declared_ports(module_class).values():
        name = f"`{port.name}`" if isinstance(port, Port) else "any other name"
        if name.strip("`") not in ("_success", "_failed", "_logs", "_metrics", "_undecoded"):
            yield name, "in" if isinstance(port, Input | Inputs) else "out", port.doc
