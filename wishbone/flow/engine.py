"""Runs a flow, with a stack of its open loops rather than by recursion."""

from collections.abc import Callable, Iterator
from functools import partial
from time import time
from typing import TYPE_CHECKING, Any, NamedTuple

from wishbone.actor.errors import unknown
from wishbone.flow.host import HOST
from wishbone.flow.signals import ALL, TOP, Break, FlowError, Interruption, Skip
from wishbone.flow.steps import Function, Step

if TYPE_CHECKING:
    from wishbone.flow.flow import Flow


class Leg(NamedTuple):
    """A loop, and the steps between it and the next one."""

    loop: Step
    open: Function
    returns: bool
    body: list[tuple[Step, Function, bool]]

    def settle(self, passes: int, reached: Step) -> None:
        """Count whole passes, and one more for the steps before the one that ended a pass early."""
        passes += not reached.is_loop
        for step, _, _ in self.body:
            passes -= step is reached
            step.calls += passes


def legs_of(steps: list[Step]) -> list[Leg]:
    # The start is a loop over one value, so that it needs no code of its own.
    legs = [Leg(Step("each", "start"), lambda value: (value,), True, [])]
    for step in steps:
        if step.is_loop:
            legs.append(Leg(step, step.as_callable(), step.returns, []))
        else:
            call = partial(_as_branch, step.branch) if step.branch else step.as_callable()
            legs[-1].body.append((step, call, step.returns))
    return legs


def _as_branch(flow: "Flow[Any]", value: Any) -> Any:
    return Run(flow, flow.legs, is_branch=True).whole(value)


class Run:
    """One call of a flow. It has all the state, so that a flow can be entered again while it runs."""

    def __init__(self, flow: "Flow[Any]", legs: list[Leg], *, is_branch: bool = False) -> None:
        self._flow, self._legs, self._is_branch = flow, legs, is_branch
        self._open: list[Iterator[Any]] = []
        self._is_dirty = False
        self._culprit: Step | None = None

    def whole(self, value: Any, at_end: Callable[[Any], object] | None = None) -> Any:
        """Run with a status and with the events of start and end."""
        flow = self._flow
        flow.status, flow.started, flow.ended = "running", time(), None
        flow.runs += 1
        try:
            flow.notify("start", None)
            outcome = self.through(value, at_end)
        except Interruption:
            self._succeed()
            raise
        except BaseException:
            flow.status, flow.ended = "exception", time()
            flow.notify("fail", self._culprit)
            raise
        self._succeed()
        return outcome

    def _succeed(self) -> None:
        self._flow.status, self._flow.ended = "dirty" if self._is_dirty else "clean", time()
        self._flow.notify("success", None)

    def through(self, value: Any, at_end: Callable[[Any], object] | None = None) -> Any:
        legs, opened, every = self._legs, self._open, self._flow.progress_every
        opened.append(iter((value,)))
        try:
            while depth := len(opened):
                leg = legs[depth - 1]
                loop, _, takes_item, body = leg
                # Counting whole passes, and not each call, saves a quarter of the time.
                step, is_innermost, passes = loop, depth == len(legs), 0
                try:
                    for item in opened[-1]:
                        loop.items = count = loop.items + 1
                        if not count % every and depth > 1:
                            leg.settle(passes, step)
                            passes = 0
                            self._flow.notify("progress", loop)
                            HOST.get().pause()
                        if takes_item:
                            value = item
                        for step, call, returns in body:  # noqa: B007
                            if returns:
                                value = call(value)
                            else:
                                call(value)
                        passes += 1
                        if not is_innermost:
                            step = legs[depth].loop
                            opened.append(iter(legs[depth].open(value)))
                            break
                        step = loop
                        if at_end:
                            at_end(value)
                    else:
                        opened.pop()
                        loop.calls += 1
                except Interruption as signal:
                    leg.settle(passes, step)
                    if step is loop:
                        # Its own generator raised, and has ended with that.
                        opened.pop()
                    if step.branch and step.returns:
                        value = signal.outcome
                    signal.outcome = value
                    if not self._interrupt(signal, step):
                        raise
                except BaseException:
                    leg.settle(passes, step)
                    raise
                else:
                    leg.settle(passes, step)
        except BaseException:
            self._culprit = step
            # Letting go of generators closes them, the innermost first.
            while opened:
                opened.pop()
            raise
        return value

    def _interrupt(self, signal: Interruption, step: Step) -> bool:
        """End the loops that a signal ends. Return whether it was meant for this flow."""
        flow, opened, is_skip = self._flow, self._open, isinstance(signal, Skip)
        is_ours = self._is_target(signal.flow)
        depth = self._depth_of(signal.loop, step) if is_ours else 1
        step.calls += 1
        step.count(type(signal))
        while len(opened) > (depth if is_skip else depth - 1):
            opened.pop()
            ended = self._legs[len(opened)].loop
            ended.calls += 1
            ended.count(Break)
        if is_skip:
            self._legs[depth - 1].loop.skips += 1
            flow.skips += 1
        else:
            flow.breaks += 1
            self._is_dirty = True
        flow.notify("skip" if is_skip else "break", step)
        return is_ours

    def _is_target(self, target: "Flow[Any] | str | None") -> bool:
        flow = self._flow
        if target in (None, flow, flow.name) or (target == TOP and not self._is_branch):
            return True
        if self._is_branch and (target == TOP or any(target in (one, one.name) for one in flow.ancestors())):
            return False
        raise FlowError(f"{flow.name} is not running as a branch of {getattr(target, 'name', target)}")

    def _depth_of(self, name: str | None, step: Step) -> int:
        if name is None:
            return len(self._open)
        if name == ALL:
            return 1
        depths = {leg.loop.name: depth for depth, leg in enumerate(self._legs[1 : len(self._open)], 2)}
        if name not in depths:
            raise FlowError(f"upstream of {step.name}: {unknown('loop', name, depths)}")
        return depths[name]
