"""Functions for templates. A class is made once with its arguments, and then called."""

import itertools
import os
import random
import re
import uuid
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from wishbone.actor.arguments import Doc
from wishbone.actor.clock import CURRENT_CLOCK
from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.actor.filters import to_datetime
from wishbone.function.times import format_time

Values = Annotated[list[Any], Meta(min_length=1), Doc("The values to give.")]

# Arrow would make nonsense of it, unless it stands in brackets.
_C_TOKEN = re.compile(r"%[YmdHMS](?![^\[]*\])")

_WORDS = (
    "alfa bravo charlie delta echo foxtrot golf hotel india juliett kilo lima mike "
    "november oscar papa quebec romeo sierra tango uniform victor whiskey xray yankee zulu"
)


class Choice:
    """`f()` gives one of the values, at random."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def __call__(self) -> Any:
        return random.choice(self._values)


class Cycle:
    """`f()` gives the next of the values, and then starts over."""

    def __init__(self, values: Values) -> None:
        self._values = itertools.cycle(values)

    def __call__(self) -> Any:
        return next(self._values)


class Environment:
    """`env(name)` gives an environment variable; an unset one is an error."""

    def __call__(self, variable: str) -> str:
        if variable not in os.environ:
            raise WishboneError(f"the environment variable {variable} is not set")
        return os.environ[variable]


class Epoch:
    """`epoch()` gives the time, in seconds since 1970."""

    def __call__(self) -> float:
        return CURRENT_CLOCK.get().time()


class Pid:
    """`f()` gives the process id."""

    def __call__(self) -> int:
        return os.getpid()


class RandomBool:
    """`f()` gives true or false."""

    def __call__(self) -> bool:
        return bool(random.getrandbits(1))


class RandomInteger:
    """`f()` gives a random integer."""

    def __init__(
        self,
        minimum: Annotated[int, Doc("The lowest to give.")] = 0,
        maximum: Annotated[int, Doc("The highest to give.")] = 0,
    ) -> None:
        if minimum > maximum:
            raise ArgumentError("minimum is above maximum", "minimum")
        self._bounds = minimum, maximum

    def __call__(self) -> int:
        return random.randint(*self._bounds)


class RandomUuid:
    """`f()` gives a random UUID."""

    def __call__(self) -> str:
        return str(uuid.uuid4())


class RandomWord:
    """`f()` gives a random line of a file, or else a word of the spelling alphabet."""

    def __init__(
        self,
        filename: Annotated[str | None, Doc("A file with one word a line.")] = None,
        encoding: Annotated[str, Doc("Its charset.")] = "latin-1",
    ) -> None:
        text = Path(filename).read_text(encoding) if filename else _WORDS.replace(" ", "\n")
        self._words = [line.strip() for line in text.splitlines() if line.strip()]
        if not self._words:
            raise ArgumentError(f"{filename} holds no word", "filename")

    def __call__(self) -> str:
        return random.choice(self._words)


class Regex:
    """`f(pattern, text)` says whether the pattern matches at the start of the text."""

    def __call__(self, pattern: str, string: str) -> bool:
        return re.match(pattern, str(string)) is not None


class Strftime:
    """`strftime(epoch, 'YYYY-MM-DD HH:mm:ss ZZ')` gives a time, formatted with Arrow's tokens.

    It is in UTC, unless a third argument names a time zone, or is `'local'`. The time may also be ISO 8601.
    """

    def __call__(self, epoch: float, template: str, timezone: str = "UTC") -> str:
        if "%" in template and _C_TOKEN.search(template):
            raise WishboneError(f"strftime takes tokens such as 'YYYY-MM-DD HH:mm:ss', not {template!r}")
        try:
            epoch = float(epoch)
        except (TypeError, ValueError):
            epoch = to_datetime(epoch).timestamp()
        return format_time(epoch, template, timezone)


class Version:
    """`version()` gives Wishbone's version, or with a name that of another installed package."""

    def __call__(self, module: str = "wishbone") -> str:
        from importlib.metadata import version

        return version(module)


def random_float() -> float:
    """`f()` gives a random number from 0 up to 1."""
    return random.random()


def to_int(value: Any) -> int:
    """`f(value)` gives an integer. Unlike with the filter `int`, other text is an error."""
    return int(value)


def to_float(value: Any) -> float:
    """`f(value)` gives a number. Unlike with the filter `float`, other text is an error."""
    return float(value)


def to_str(value: Any) -> str:
    """`f(value)` gives text."""
    return str(value)


DEFAULT_FUNCTIONS = {"strftime": Strftime(), "epoch": Epoch(), "env": Environment(), "version": Version()}
