"""The topology as text, Mermaid or DOT."""

import json
import re
from collections.abc import Callable, Iterator

from wishbone.live.picture import Picture, RoutePicture


def _text(picture: Picture) -> Iterator[str]:
    for module in picture.modules:
        yield f"{module.name} ({module.kind})"
        routes = [route for route in picture.routes if route.source == module.name]
        width = max((len(route.source_queue) for route in routes), default=0)
        yield from (f"  {route.source_queue:<{width}} -> {route.target}.{route.target_queue}" for route in routes)


def _mermaid(picture: Picture) -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[^\w ./:-]", lambda found: f"#{ord(found[0])};", text)

    ids = {module.name: f"m{number}" for number, module in enumerate(picture.modules)}
    yield "flowchart LR"
    yield from (f'  {ids[one.name]}["{escaped(one.name)}<br>{escaped(one.kind)}"]' for one in picture.modules)
    for route in picture.routes:
        label = _label(route) and f'|"{escaped(_label(route))}"|'
        yield f"  {ids[route.source]} -->{label} {ids[route.target]}"


def _dot(picture: Picture) -> Iterator[str]:
    def quoted(*lines: str) -> str:
        return json.dumps("\n".join(lines), ensure_ascii=False)

    yield "digraph {\n  rankdir=LR\n  node [shape=box, style=rounded]"
    yield from (f"  {quoted(one.name)} [label={quoted(one.name, one.kind)}]" for one in picture.modules)
    yield from (
        f"  {quoted(one.source)} -> {quoted(one.target)} [label={quoted(_label(one))}]" for one in picture.routes
    )
    yield "}"


def _label(route: RoutePicture) -> str:
    """The usual names say nothing."""
    return " to ".join(name for name in (route.source_queue, route.target_queue) if name not in ("outbox", "inbox"))


DRAWINGS: dict[str, Callable[[Picture], Iterator[str]]] = {"text": _text, "mermaid": _mermaid, "dot": _dot}
