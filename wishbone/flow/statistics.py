"""What a flow and its steps have counted. Counts add up over all runs; times are those of the last."""

import resource
import sys
from collections import Counter
from dataclasses import dataclass
from datetime import timedelta
from time import time
from typing import TYPE_CHECKING, Any

from wishbone.flow.steps import COUNTS, Kind, Step

if TYPE_CHECKING:
    from wishbone.flow.flow import Flow


@dataclass(frozen=True)
class StepStatistics:
    name: str
    kind: Kind
    calls: int
    items: int
    skips: int
    breaks: int
    counters: Counter[str]
    members: list["StepStatistics"]
    branch: "FlowStatistics | None"


@dataclass(frozen=True)
class FlowStatistics:
    name: str
    status: str | None
    started: float | None
    ended: float | None
    elapsed: timedelta
    # Of the whole process.
    peak_mib: float
    runs: int
    skips: int
    breaks: int
    counters: Counter[str]
    steps: dict[str, StepStatistics]
    # Each count of the steps, summed, with those of branches.
    totals: Counter[str]


def statistics_of(flow: "Flow[Any]") -> FlowStatistics:
    steps = {name: _of_step(step) for name, step in flow.steps.items()}
    totals: Counter[str] = Counter()
    for step in steps.values():
        totals.update({name: getattr(step, name) for name in COUNTS})
        totals.update(step.counters)
        totals.update(step.branch.totals if step.branch else {})
    elapsed = timedelta(seconds=(flow.ended or time()) - flow.started if flow.started else 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    counts = flow.runs, flow.skips, flow.breaks, flow.counters.copy()
    return FlowStatistics(flow.name, flow.status, flow.started, flow.ended, elapsed, peak, *counts, steps, totals)


def _of_step(step: Step) -> StepStatistics:
    counts = step.calls, step.items, step.skips, step.breaks, step.counters.copy()
    members, branch = list(map(_of_step, step.members)), statistics_of(step.branch) if step.branch else None
    return StepStatistics(step.name, step.kind, *counts, members, branch)
