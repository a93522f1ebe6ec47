"""A bootstrap file that a translator is writing, and where each part of it came from."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from wishbone.actor.errors import WishboneError
from wishbone.actor.paths import Keys
from wishbone.actor.template import verbatim
from wishbone.config.environment import escaped
from wishbone.config.problems import Place, Problem


class Mistake(WishboneError):
    """Something wrong in the entry being translated, at one of its keys."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class Ends(NamedTuple):
    """Where the modules made for one entry take events in, and give them out."""

    inlet: str | None
    outlet: str | None


def literal(text: str) -> str:
    """Return text in the form that a module's argument takes as it is."""
    return escaped(verbatim(text))


def as_template_text(text: str) -> str:
    """The same, for a piece that stands between templates."""
    return escaped(verbatim(text, is_piece=True))


def quoted(text: str) -> str:
    """The same, for a string inside a template."""
    return escaped(repr(text))


class Draft:
    def __init__(self, path: str) -> None:
        self.sections: dict[str, Any] = {"protocols": {}, "template_functions": {}, "modules": {}, "routingtable": []}
        self.root = Place(path, {}, files={})
        self.problems: list[Problem] = []
        self.outline = ""
        self.loglevel = 6
        self._origin = Place()
        self._stem = ""

    def begin(self, name: str, origin: Place) -> None:
        """What is added from now on is made for this entry of the original."""
        self._stem, self._origin = re.sub(r"[^\w-]+", "_", name).lstrip("_") or "step", origin

    def add(self, role: str, module: str, arguments: dict[str, Any] | None = None, **options: Any) -> str:
        """Add a module, named after the entry and its role in it, and return the name."""
        modules = self.sections["modules"]
        name = f"{self._stem}_{role}" if role else self._stem
        while name in modules:
            name += "_"
        given = {key: value for key, value in (arguments or {}).items() if value is not None}
        modules[name] = {"module": module, **options} | ({"arguments": given} if given else {})
        self._locate(("modules", name), self._origin)
        for key in given:
            self._locate(("modules", name, "arguments", key), self._origin.at(key))
        return name

    def set(self, role: str, *assignments: tuple[str, Any]) -> str:
        """Add a step that stores values at paths."""
        return self.add(
            role, "process.modify", {"expressions": [{"set": [value, path]} for path, value in assignments]}
        )

    def define(self, section: str, name: str, component: str, **arguments: Any) -> str:
        key = "protocol" if section == "protocols" else "function"
        self.sections[section][name] = {key: component} | ({"arguments": arguments} if arguments else {})
        return name

    def route(self, source: str, target: str) -> None:
        self._locate(("routingtable", len(self.sections["routingtable"])), self._origin)
        self.sections["routingtable"].append(f"{source} -> {target}")

    def chain(self, *names: str, outlet: str = "outbox") -> Ends:
        for left, right in pairwise(names):
            self.route(f"{left}.outbox", f"{right}.inbox")
        return Ends(f"{names[0]}.inbox", f"{names[-1]}.{outlet}")

    def join(self, first: Ends, second: Ends) -> Ends:
        assert first.outlet and second.inlet
        self.route(first.outlet, second.inlet)
        return Ends(first.inlet, second.outlet)

    def document(self) -> dict[str, Any]:
        return {name: part for name, part in self.sections.items() if part or name in ("modules", "routingtable")}

    def _locate(self, keys: Keys, origin: Place) -> None:
        self.root.lines[keys], self.root.files[keys] = origin.line, origin.file
