"""Writes a bootstrap file for people to maintain."""

import re
from typing import Any

import yaml

from wishbone.config.document import PLAIN_TYPES

_WIDTH = 116


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        """Templates are full of single quotes."""
        style = str(super().choose_scalar_style())
        return '"' if style == "'" and re.search(r"['\n]", self.event.value) else style  # type: ignore[union-attr]

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_short = len(repr(data)) < _WIDTH - 20 and not any(isinstance(item, dict | list) for item in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=is_short)


_Dumper.add_representer(list, _Dumper.represent_list)
# Text such as `-.5` needs quotes for our reader, though not in YAML 1.1.
for _tag, _pattern in PLAIN_TYPES.items():
    _Dumper.add_implicit_resolver(_tag, _pattern, None)


def dump(sections: dict[str, Any], origin: str) -> str:
    def block(value: Any) -> str:
        return str(yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000))

    def indented(text: str) -> str:
        return re.sub(r"(?m)^(?=.)", "  ", text)

    parts = [f"# Converted from {origin}.\n"]
    parts += [block({name: entries}) for name, entries in sections.items() if name not in ("modules", "routingtable")]
    parts.append(
        "modules:\n" + "\n".join(indented(block({name: entry})) for name, entry in sections["modules"].items())
    )
    routes = [route.split(" -> ") for route in sections["routingtable"]]
    # In the order of the modules, so that the table reads along the flow.
    order = {name: index for index, name in enumerate(sections["modules"])}
    routes.sort(key=lambda route: order[route[0].partition(".")[0]])
    width = max((len(source) for source, _ in routes), default=0)
    parts.append(
        "routingtable:" + ("".join(f"\n  - {source:<{width}} -> {target}" for source, target in routes) or " []") + "\n"
    )
    return "\n".join(parts)
