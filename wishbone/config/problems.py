"""Mistakes in a pipeline's description, and where they are."""

from typing import NamedTuple, TypeVar

from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.actor.paths import Keys

T = TypeVar("T")


class Place(NamedTuple):
    """A spot in a file. A pipeline built in Python has places without a file."""

    file: str = ""
    lines: dict[Keys, int] = {}  # noqa: RUF012
    keys: Keys = ()
    # Where a description is made of several files: those of its parts.
    files: dict[Keys, str] = {}  # noqa: RUF012

    def at(self, *keys: str | int) -> "Place":
        return self._replace(keys=self.keys + keys)

    def problems(self, errors: list[ArgumentError]) -> list["Problem"]:
        """Place errors whose keys start here."""
        return [Problem(self.at(*error.keys), str(error)) for error in errors]

    @property
    def line(self) -> int:
        return self._nearest(self.lines, 1)

    def _nearest(self, known: dict[Keys, T], otherwise: T) -> T:
        """Look up the keys or, if the file lacks them, their nearest parent."""
        prefixes = (self.keys[:length] for length in range(len(self.keys), -1, -1))
        return next((known[prefix] for prefix in prefixes if prefix in known), otherwise)

    def __str__(self) -> str:
        return f"{self._nearest(self.files, self.file)}:{self.line}" if self.file else ".".join(map(str, self.keys))


class Problem(NamedTuple):
    place: Place
    message: str
    # Whether it is only that an environment variable is not set.
    is_unset: bool = False

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class ConfigError(WishboneError):
    """Everything that is wrong with a pipeline's description."""

    def __init__(self, problems: list[Problem]) -> None:
        self.problems = sorted(problems, key=lambda problem: problem.place.line)
        super().__init__("\n".join(dict.fromkeys(map(str, self.problems))))
