"""The edges that the `flow` keys agree on."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from wishbone.actor.errors import unknown
from wishbone.config.draft import Mistake


class Flow(NamedTuple):
    left: list[str]
    right: list[str]

    @classmethod
    def parse(cls, text: object) -> "Flow":
        if not isinstance(text, str) or text.count("->") != 1 or text.strip() == "->":
            raise Mistake("flow must be like 'a, b -> c'; a side may be * or empty", "flow")
        return cls(*([name.strip() for name in side.split(",") if name.strip()] for side in text.split("->")))

    @property
    def kind(self) -> str:
        return "source" if not self.left else "sink" if not self.right else "filter"


class Graph:
    def __init__(self, flows: dict[str, Flow]) -> None:
        self._flows = flows
        self.children = {name: [other for other in flows if self._agree(name, other)] for name in flows}

    def _agree(self, parent: str, child: str) -> bool:
        offered, accepted = self._flows[parent].right, self._flows[child].left
        is_wanted = (offered == ["*"] or child in offered) and (accepted == ["*"] or parent in accepted)
        return is_wanted and (parent != child or ["*"] not in (offered, accepted))

    def reached_from(self, starts: list[str]) -> list[str]:
        reached = list(starts)
        for name in reached:
            reached += [child for child in self.children[name] if child not in reached]
        return reached

    def mistakes(self, all_names: list[str]) -> Iterator[tuple[str, str]]:
        """Yield a node's name, and what is wrong with its flow."""
        reached = self.reached_from([name for name, flow in self._flows.items() if flow.kind == "source"])
        for name, flow in self._flows.items():
            edges = [(other, name, other) for other in flow.left if flow.left != ["*"]]
            edges += [(name, other, other) for other in flow.right if flow.right != ["*"]]
            found = [
                unknown("node", other, all_names)
                if other not in all_names
                else f"the flow of {other} does not agree to {parent} -> {child}"
                for parent, child, other in edges
                if other not in all_names or (other in self._flows and child not in self.children[parent])
            ]
            if not found and name not in reached and len(all_names) == len(self._flows):
                found = ["no source reaches this node"]
            yield from ((name, message) for message in found)
        try:
            TopologicalSorter(self.children).prepare()
        except CycleError as error:
            yield error.args[1][0], f"the flows form a cycle: {' -> '.join(reversed(error.args[1]))}"

    def drawing(self) -> str:
        lines: list[str] = []
        drawn: set[str] = set()

        def draw(name: str, stem: str, indent: str) -> None:
            children = [] if name in drawn else self.children[name]
            lines.append(f"{stem}{name}{' (as above)' if self.children[name] and not children else ''}")
            drawn.add(name)
            for child in children:
                is_last = child == children[-1]
                draw(child, indent + ("`-> " if is_last else "|-> "), indent + ("    " if is_last else "|   "))

        for name, flow in self._flows.items():
            if flow.kind == "source":
                draw(name, "", "")
        return "\n".join(lines)
