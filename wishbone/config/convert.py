"""Checks arguments against their annotations, and gives them their types."""

import os
from contextlib import suppress
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import Struct

from wishbone.actor.arguments import Trait, to_bytes, to_seconds, to_zone
from wishbone.actor.errors import ArgumentError, FieldError, describe, unknown
from wishbone.actor.paths import Keys, parse_path
from wishbone.actor.template import Templates, holds_template, is_template
from wishbone.actor.values import Missing, kind_of
from wishbone.config.signature import REQUIRED, Signature, members_of, signature_of, split

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a mapping",
    list: "a list",
}
# Names that Wishbone 3's examples use by mistake.
_MEANT = {"array": "values", "ident": "indent", "module_functions": "functions"}


class Converter:
    """Gathers every mistake in `errors` instead of stopping at the first.

    Given templates, it renders those that are not `PerEvent`, and checks the others' syntax.
    """

    def __init__(self, templates: Templates | None = None) -> None:
        self._templates = templates
        self.errors: list[ArgumentError] = []

    def arguments(self, given: dict[Any, Any], signature: Signature, keys: Keys = (), noun: str = "argument") -> Any:
        converted = {}
        for name, value in given.items():
            if name in signature.parameters:
                converted[name] = self.value(value, signature.parameters[name].annotation, (*keys, name))
            elif signature.takes_any_name:
                converted[name] = self.value(value, Any, (*keys, name))
            else:
                message = unknown(noun, name, signature.parameters)
                if (meant := _MEANT.get(name)) in signature.parameters:
                    message = f"unknown {noun} {name!r}; did you mean {meant!r}?"
                self.errors.append(ArgumentError(message, *keys, name))
        for name, parameter in signature.parameters.items():
            if parameter.default is REQUIRED and name not in given:
                self.errors.append(ArgumentError(f"the {noun} {name!r} is missing", *keys))
        return converted

    def value(self, value: Any, annotation: Any, keys: Keys, *, per_event: bool = False) -> Any:
        try:
            return self._convert(value, annotation, keys, per_event)
        except ArgumentError as error:
            self.errors.append(error)
        except (ValueError, FieldError) as error:
            name = next((key for key in reversed(keys) if isinstance(key, str)), "the file")
            self.errors.append(ArgumentError(f"{name}: {error}", *keys))
        return None

    def _convert(self, value: Any, annotation: Any, keys: Keys, per_event: bool) -> Any:
        kind, marks = split(annotation)
        per_event = per_event or Trait.PER_EVENT in marks
        if get_origin(kind) in (Union, UnionType) and {NoneType, Missing} & set(get_args(kind)):
            if value is None and NoneType in get_args(kind):
                return None
            return self._convert(value, Union[members_of(kind)], keys, per_event)  # noqa: UP007
        container = get_origin(kind) or kind
        is_structured = container in (dict, list) or (isinstance(kind, type) and issubclass(kind, Struct))
        if self._templates and (is_template(value) if is_structured else holds_template(value)):
            template = self._templates.compile(value, *keys)
            if per_event and not is_structured:
                return value
            if template.fields:
                raise ValueError(f"this is rendered once, at the start, so it cannot use {template.fields[0]!r}")
            return self._rendered(template.render, annotation, keys)
        if is_structured:
            return _constrain(self._structure(value, kind, keys, per_event), container, marks)
        if Trait.DURATION in marks:
            return _constrain(to_seconds(value), kind, marks)
        if Trait.SIZE in marks:
            return to_bytes(value)
        if Trait.TIME_ZONE in marks:
            to_zone(str(value))
        converted = _constrain(_scalar(value, kind), kind, marks)
        if Trait.FIELD_PATH in marks:
            parse_path(value)
        return converted

    def _rendered(self, render: Any, annotation: Any, keys: Keys) -> Any:
        try:
            value = render()
        except Exception as error:
            raise ValueError(describe(error)) from None
        # What a template gave is never a template itself.
        return self._literal(value, annotation, keys)

    def _structure(self, value: Any, kind: Any, keys: Keys, per_event: bool) -> Any:
        container, members = get_origin(kind) or kind, get_args(kind) or (Any, Any)
        expected = list if container is list else dict
        # An empty section in YAML is null.
        value = expected() if value is None else value
        if not isinstance(value, expected):
            raise ValueError(f"expected {_KINDS[expected]}, got {kind_of(value)}")
        if isinstance(value, list):
            return [self.value(item, members[0], (*keys, at), per_event=per_event) for at, item in enumerate(value)]
        assert isinstance(value, dict)
        if container is dict:
            mapping = {}
            for key, item in value.items():
                errors_before = len(self.errors)
                name = self._literal(key, members[0], (*keys, key))
                if len(self.errors) == errors_before:
                    mapping[name] = self.value(item, members[1], (*keys, key), per_event=per_event)
            return mapping
        errors_before = len(self.errors)
        fields = self.arguments(value, signature_of(kind), keys, "key")
        return kind(**fields) if len(self.errors) == errors_before else None

    def _literal(self, value: Any, annotation: Any, keys: Keys) -> Any:
        converter = Converter()
        converter.errors = self.errors
        return converter.value(value, annotation, keys)


def _scalar(value: Any, kind: Any) -> Any:
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise ValueError(unknown("choice", value, map(str, get_args(kind))))
    if kind is bool and isinstance(value, str):
        value = _BOOLEANS.get(value.lower(), value)
    if kind is str and (type(value) is int or isinstance(value, os.PathLike)):
        return str(value)
    try:
        # Not strict, because the environment gives numbers as text.
        return msgspec.convert(value, kind, strict=False)
    except TypeError:
        return value
    except msgspec.ValidationError:
        if kind not in _KINDS:
            raise
        hint = "; put quotes around it" if kind is str and isinstance(value, float | bool) else ""
        raise ValueError(f"expected {_KINDS[kind]}, got {kind_of(value)}{hint}") from None


def _constrain(value: Any, kind: Any, marks: tuple[Any, ...]) -> Any:
    for mark in marks:
        if isinstance(mark, msgspec.Meta):
            with suppress(TypeError):
                msgspec.convert(value, Annotated[kind, mark])
    return value
