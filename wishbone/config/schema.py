"""A JSON Schema of bootstrap files, from the constructors of the installed components."""

from contextlib import suppress
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct

from wishbone.actor.arguments import Trait
from wishbone.actor.values import Missing
from wishbone.config.blueprint import FunctionEntry, ModuleEntry, ProtocolEntry, RouteEntry
from wishbone.config.components import ComponentError, installed, load_installed
from wishbone.config.manual import own_signature, summary_of
from wishbone.config.signature import REQUIRED, Signature, signature_of, split

Schema = dict[str, Any]

_TYPES: dict[Any, Any] = {
    str: ["string", "integer"],
    int: "integer",
    float: "number",
    bool: "boolean",
    NoneType: "null",
}
_COMPUTED = {"type": "string", "pattern": r"\$\{|\{[{%]"}


def schema() -> Schema:
    sections = {
        "name": {"type": "string"},
        "modules": _entries(ModuleEntry, "module", "module"),
        "protocols": _entries(ProtocolEntry, "protocol", "protocol"),
        "module_functions": _entries(FunctionEntry, "function", "function.module"),
        "template_functions": _entries(FunctionEntry, "function", "function.template"),
        "routingtable": {
            "type": "array",
            "items": {"anyOf": [{"type": "string", "pattern": "->"}, _of_type(RouteEntry)]},
        },
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Wishbone bootstrap file",
        "type": "object",
        "properties": sections,
        "required": ["modules", "routingtable"],
        "additionalProperties": False,
        "definitions": {"computed": _COMPUTED},
    }


def _entries(entry_class: type[Struct], key: str, kind: str) -> Schema:
    choices, rules = [], []
    names = {full: _spellings(full, kind) for full in sorted(installed()) if full.split(".", 1)[1].startswith(kind)}
    for full_name, spellings in names.items():
        with suppress(ComponentError):
            component = load_installed(full_name)
            arguments = _of_signature(own_signature(component))
            choices.append({"enum": spellings, "description": summary_of(component)})
            needs = {"required": ["arguments"]} if arguments["required"] else {}
            # `json` is both a decoder and an encoder, so only its full names have known arguments.
            sure = [one for one in spellings if sum(one in others for others in names.values()) == 1]
            rules.append(
                {"if": {"properties": {key: {"enum": sure}}}, "then": {"properties": {"arguments": arguments}, **needs}}
            )
    entry = _of_signature(signature_of(entry_class))
    entry["properties"][key] = {"anyOf": [*choices, {"type": "string", "pattern": r"\.py:|\$\{"}]}
    return {"type": ["object", "null"], "additionalProperties": entry | {"allOf": rules}}


def _spellings(full_name: str, kind: str) -> list[str]:
    parts = full_name.split(".")
    if parts[0] != "wishbone":
        return [full_name]
    return [full_name, ".".join(parts[2:]), *parts[3:] * (kind != "module")]


def _of_signature(signature: Signature) -> Schema:
    parameters = signature.parameters
    return {
        "type": ["object", "null"],
        "properties": {name: _of_type(one.annotation) | {"description": one.doc} for name, one in parameters.items()},
        "required": [name for name, one in parameters.items() if one.default is REQUIRED],
        "additionalProperties": signature.takes_any_name,
    }


def _of_type(annotation: Any) -> Schema:
    """Any value may instead be a template, or come from the environment."""
    literal = _of_literal(annotation)
    return {"anyOf": [literal, {"$ref": "#/definitions/computed"}]} if literal else {}


def _of_literal(annotation: Any) -> Schema:
    kind, marks = split(annotation)
    container, members = get_origin(kind) or kind, get_args(kind) or (Any, Any)
    if Trait.DURATION in marks or Trait.SIZE in marks:
        return {"type": ["number", "string"]}
    if container in (Union, UnionType):
        return {"anyOf": [_of_literal(member) for member in members if member is not Missing]}
    if container is Literal:
        return {"enum": list(members)}
    if container is list:
        return {"type": ["array", "null"], "items": _of_type(members[0])}
    if container is dict:
        return {"type": ["object", "null"], "additionalProperties": _of_type(members[1])}
    if isinstance(kind, type) and issubclass(kind, Struct):
        return _of_signature(signature_of(kind))
    return {"type": _TYPES[kind]} if kind in _TYPES else {}
