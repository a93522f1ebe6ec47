"""Turns a bootstrap file into a blueprint."""

from typing import Any

from wishbone.actor.errors import unknown
from wishbone.actor.values import kind_of
from wishbone.config.blueprint import Blueprint, FunctionEntry, ModuleEntry, ProtocolEntry, RouteEntry
from wishbone.config.document import Document
from wishbone.config.environment import substitute
from wishbone.config.problems import ConfigError, Problem

_SECTIONS: dict[str, Any] = {
    "name": str | None,
    "modules": dict[str, ModuleEntry],
    "routingtable": list[RouteEntry],
    "protocols": dict[str, ProtocolEntry],
    "module_functions": dict[str, FunctionEntry],
    "template_functions": dict[str, FunctionEntry],
}


def from_document(document: Document) -> Blueprint:
    sections, root, problems = document
    if not isinstance(sections, dict):
        found = "nothing" if sections is None else kind_of(sections)
        raise ConfigError([Problem(root, f"expected a mapping with modules and routingtable, found {found}")])
    blueprint = Blueprint(root=root, problems=problems)
    for name, section in substitute(sections, root, problems).items():
        if name == "lookups":
            problems.append(Problem(root.at(name), "lookups belongs to Wishbone 2; use template_functions"))
        elif name not in _SECTIONS:
            problems.append(Problem(root.at(name), unknown("section", name, _SECTIONS)))
        else:
            if name == "routingtable" and isinstance(section, list):
                section = [{"route": route} if isinstance(route, str) else route for route in section]
            if (entries := blueprint.read(section, _SECTIONS[name], name)) is not None:
                setattr(blueprint, name, entries)
    missing = [name for name in ("modules", "routingtable") if name not in sections]
    problems += [Problem(root, f"the section {name!r} is missing") for name in missing]
    return blueprint
