"""Errors that modules raise and the engine understands."""

from collections.abc import Iterable


class WishboneError(Exception):
    """An error whose message is written for the operator."""


class ArgumentError(WishboneError):
    """A wrong argument. `keys` lead to it, so that the report can name its line."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class FieldError(WishboneError):
    """A field is absent, or cannot be written."""


class Undeliverable(WishboneError):
    """An event has nowhere to go."""


class Expired(Undeliverable):
    """An event has used up its TTL."""


class Retry(WishboneError):
    """A passing fault: try the event again, no sooner than `after` seconds from now."""

    def __init__(self, message: str, after: float = 0) -> None:
        super().__init__(message)
        self.after = after


def describe(error: BaseException) -> str:
    if isinstance(error, WishboneError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that a name is not known, and offer the nearest one that is."""
    from difflib import get_close_matches

    choices = sorted(known)
    if longer := [one for one in choices if one.startswith(f"{name}.")]:
        return f"unknown {kind} {name!r}; choose from {', '.join(longer)}"
    if nearest := get_close_matches(str(name), choices, n=1):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    if 0 < len(choices) <= 20:
        return f"unknown {kind} {name!r}; choose from {', '.join(choices)}"
    return f"unknown {kind} {name!r}"
