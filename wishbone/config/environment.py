"""Fills `${NAME}` in a parsed file, so that no value can change the file's structure."""

import os
import re
from typing import Any

from wishbone.actor.template import verbatim
from wishbone.config.problems import Place, Problem

_REFERENCE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def escaped(text: str) -> str:
    """Return text in which nothing is filled in."""
    return text.replace("${", "$${")


def substitute(value: Any, place: Place, problems: list[Problem]) -> Any:
    if isinstance(value, dict):
        return {key: substitute(item, place.at(key), problems) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item, place.at(index), problems) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def fill(reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if name is None:
            return "${"
        if default is not None and not os.environ.get(name):
            return default
        if name not in os.environ:
            problems.append(Problem(place, f"the environment variable {name} is not set", is_unset=True))
            return reference[0]
        # Where the file's text is a template, a password such as `a{{b` must still arrive as it is.
        is_template_ground = place.keys[0] in ("modules", "module_functions") and place.keys[2:3] == ("arguments",)
        text = os.environ[name]
        # No more is quoted than must be, since the reference may itself stand inside `{{ }}`.
        return verbatim(text, is_piece="{#" in text) if is_template_ground else text

    return _REFERENCE.sub(fill, value)
