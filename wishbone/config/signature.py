"""What a component's typed constructor says about its arguments."""

import inspect
from collections.abc import Callable
from functools import cache
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from wishbone.actor.arguments import Doc
from wishbone.actor.values import Missing

REQUIRED: Any = inspect.Parameter.empty


class Parameter(NamedTuple):
    annotation: Any
    default: Any

    @property
    def doc(self) -> str:
        return next((mark.text for mark in split(self.annotation)[1] if isinstance(mark, Doc)), "")


class Signature(NamedTuple):
    parameters: dict[str, Parameter]
    takes_any_name: bool = False


def split(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return an annotation's type and its marks."""
    if get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__
    return annotation, ()


def members_of(union: Any) -> tuple[Any, ...]:
    """Return the types in a union, without those that stand for no value."""
    return tuple(member for member in get_args(union) if member not in (NoneType, Missing))


@cache
def signature_of(component: Callable[..., Any], given: int = 0) -> Signature:
    """Describe a class or function, leaving out the first `given` parameters, which we pass.

    A constructor that takes `**keywords` also takes the arguments of its base class, except those
    in `hides_arguments`. A class that sets `takes_any_argument` ignores unknown ones.
    """
    if not isinstance(component, type):
        return _of_function(component, given)
    if issubclass(component, Struct):
        hints = get_type_hints(component, include_extras=True)
        return Signature(
            {field.name: Parameter(hints[field.name], _default(field)) for field in structs.fields(component)}
        )
    parameters: dict[str, Parameter] = {}
    for base in component.__mro__[:-1]:
        if "__init__" in vars(base):
            own = _of_function(vars(base)["__init__"], given + 1)
            parameters |= {name: one for name, one in own.parameters.items() if name not in parameters}
            if not own.takes_any_name:
                break
    parameters = {
        name: one for name, one in parameters.items() if name not in getattr(component, "hides_arguments", ())
    }
    return Signature(parameters, getattr(component, "takes_any_argument", False))


def _default(field: structs.FieldInfo) -> Any:
    if field.required:
        return REQUIRED
    return field.default_factory() if callable(field.default_factory) else field.default


def _of_function(function: Callable[..., Any], given: int) -> Signature:
    try:
        listed = list(inspect.signature(function).parameters.values())[given:]
    except ValueError:
        return Signature({}, takes_any_name=True)
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        # Names imported only for type checkers; such arguments go unchecked.
        hints = {}
    named = [one for one in listed if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
    parameters = {one.name: Parameter(hints.get(one.name, Any), one.default) for one in named}
    return Signature(parameters, any(one.kind is one.VAR_KEYWORD for one in listed))
