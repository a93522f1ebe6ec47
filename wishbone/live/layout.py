"""Places modules in columns, so that events flow to the right and few routes cross."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

_SWEEPS = 9
# In rows: a route that passes through a column needs less room than a module.
_MODULE_HEIGHT, _BEND_HEIGHT = 1.0, 0.3

Point = tuple[int, float]
Edge = tuple[str, str]


class Layout(NamedTuple):
    """Points are a column and a row."""

    modules: dict[str, Point]
    # For each route, and then each bridge, the points between its ends.
    bends: list[list[Point]]


def layout_of(names: list[str], edges: list[Edge], bridges: Sequence[Edge] = ()) -> Layout:
    """`names` are in route order, so an edge to an earlier one closes a loop. That order ignores the bridges."""
    names, edges = _order_across(bridges, names, edges), [*edges, *bridges]
    columns = _columns(names, edges)
    paths: list[list[Hashable]] = []
    for index, (source, target) in enumerate(edges):
        between = range(columns[source] + 1, columns[target])
        columns |= {(index, column): column for column in between}
        paths.append([source, *((index, column) for column in between), target])
    rows = _rows(columns, [link for path in paths for link in pairwise(path) if columns[link[0]] < columns[link[1]]])
    points = {node: (columns[node], round(rows[node], 2)) for node in columns}
    return Layout({name: points[name] for name in names}, [[points[bend] for bend in path[1:-1]] for path in paths])


def _order_across(bridges: Sequence[Edge], names: list[str], edges: list[Edge]) -> list[str]:
    """Put each bridge's sender before its receiver, unless it closes a loop."""
    place = {name: index for index, name in enumerate(names)}
    earlier: dict[str, list[str]] = {name: [] for name in names}
    for source, target in edges:
        if place[source] < place[target]:
            earlier[target].append(source)
    for sender, receiver in bridges:
        with suppress(CycleError):
            names = list(TopologicalSorter(bridged := earlier | {receiver: [sender]}).static_order())
            earlier = bridged
    return names


def _columns(names: list[str], edges: list[Edge]) -> dict[Hashable, int]:
    place = {name: index for index, name in enumerate(names)}
    columns: dict[Hashable, int] = dict.fromkeys(names, 0)
    forward = sorted((edge for edge in edges if place[edge[0]] < place[edge[1]]), key=lambda edge: place[edge[0]])
    for source, target in forward:
        columns[target] = max(columns[target], columns[source] + 1)
    return columns


def _rows(columns: dict[Hashable, int], links: list[tuple[Hashable, Hashable]]) -> dict[Hashable, float]:
    """Sweep to and fro, and move each node towards the mean of its neighbours in the column before."""
    layers: dict[int, list[Hashable]] = defaultdict(list)
    for node, column in columns.items():
        layers[column].append(node)
    left, right = defaultdict(list), defaultdict(list)
    for source, target in links:
        left[target].append(source)
        right[source].append(target)
    rows = {node: float(row) for layer in layers.values() for row, node in enumerate(layer)}
    for sweep in range(_SWEEPS):
        neighbours = right if sweep % 2 else left
        for column in sorted(layers, reverse=bool(sweep % 2)):
            wishes = {node: fmean([rows[one] for one in neighbours[node]] or [rows[node]]) for node in layers[column]}
            layers[column].sort(key=wishes.__getitem__)
            rows |= _spread(layers[column], wishes)
    top = min(rows.values(), default=0)
    return {node: row - top for node, row in rows.items()}


def _spread(layer: list[Hashable], wishes: dict[Hashable, float]) -> dict[Hashable, float]:
    """Return the rows nearest to the wishes at which nothing overlaps, by pooling neighbours that would."""
    heights = [_MODULE_HEIGHT if isinstance(node, str) else _BEND_HEIGHT for node in layer]
    offsets = [0.0]
    for above, below in pairwise(heights):
        offsets.append(offsets[-1] + (above + below) / 2)
    pools: list[list[float]] = []
    for node, offset in zip(layer, offsets, strict=True):
        pools.append([wishes[node] - offset])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = [shift for pool in pools for shift in [fmean(pool)] * len(pool)]
    return {node: offset + shift for node, offset, shift in zip(layer, offsets, shifts, strict=True)}
