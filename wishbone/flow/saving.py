"""A flow as YAML or JSON, with each function as `module:name`."""

import json
import os
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import msgspec
import yaml
from msgspec import Struct

from wishbone.actor.errors import describe
from wishbone.flow.signals import FlowError
from wishbone.flow.steps import COUNTS, Kind, Repeat, Step

if TYPE_CHECKING:
    from wishbone.flow.flow import Flow

_FLOW_COUNTS = "runs", "skips", "breaks"


class _Counted(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    counts: dict[str, int] = {}
    counters: dict[str, int] = {}


class _SavedStep(_Counted):
    kind: Kind
    name: str | None = None
    function: str | None = None
    branch: "_SavedFlow | None" = None
    members: list["_SavedStep"] = []
    loop: str | None = None
    flow: str | None = None


class _SavedFlow(_Counted):
    name: str | None = None
    progress_every: int = 1024
    steps: list[_SavedStep] = []


def save(flow: "Flow[Any]", path: str | os.PathLike[str]) -> None:
    plain = msgspec.to_builtins(_saved_flow(flow))
    is_json = Path(path).suffix.lower() == ".json"
    Path(path).write_text(json.dumps(plain, indent=2) if is_json else yaml.safe_dump(plain, sort_keys=False))


def _saved_flow(flow: "Flow[Any]") -> _SavedFlow:
    steps = list(map(_saved_step, flow.steps.values()))
    return _SavedFlow(flow.name, flow.progress_every, steps, **_counted(flow, _FLOW_COUNTS))


def _saved_step(step: Step) -> _SavedStep:
    function = None if step.function is None else _import_path(step)
    branch, members = _saved_flow(step.branch) if step.branch else None, list(map(_saved_step, step.members))
    loop, flow = step.aim
    aimed_at = flow if flow is None or isinstance(flow, str) else flow.name
    return _SavedStep(step.kind, step.name, function, branch, members, loop, aimed_at, **_counted(step, COUNTS))


def _counted(owner: Any, names: tuple[str, ...]) -> dict[str, dict[str, int]]:
    counts = {name: count for name in names if (count := getattr(owner, name))}
    return {"counts": counts, "counters": dict(owner.counters)}


def _import_path(step: Step) -> str:
    function: Any = step.function
    with suppress(AttributeError, ImportError, ValueError):
        path = f"{getattr(function, '__objclass__', function).__module__}:{function.__qualname__}"
        if resolve_name(path) == function:
            return path
    name = getattr(function, "__qualname__", function)
    raise FlowError(f"cannot save the step {step.name!r}: {name} cannot be imported; define it at the top of a module")


def load(flow_class: type["Flow[Any]"], path: str | os.PathLike[str]) -> "Flow[Any]":
    try:
        content = Path(path).read_text(encoding="utf-8-sig")
        plain = json.loads(content) if Path(path).suffix.lower() == ".json" else yaml.safe_load(content)
        return _flow(flow_class, msgspec.convert(plain, _SavedFlow))
    except (ValueError, yaml.YAMLError, msgspec.ValidationError, FlowError) as error:
        raise FlowError(f"cannot load {path}: {error}") from None


def _flow(flow_class: type["Flow[Any]"], saved: _SavedFlow) -> "Flow[Any]":
    flow = flow_class(saved.name, progress_every=saved.progress_every)
    _restore(flow, saved, _FLOW_COUNTS)
    for one in saved.steps:
        sources = [Repeat(_function(part)) if part.kind == "repeat" else _function(part) for part in one.members]
        functions = [_flow(flow_class, one.branch)] if one.branch else sources or [_function(one)]
        flow.add(one.kind, *functions, name=one.name, aim=(one.loop, one.flow))
        step = next(reversed(flow.steps.values()))
        for part, saved_part in zip([step, *step.members], [one, *one.members], strict=False):
            _restore(part, saved_part, COUNTS)
    return flow


def _function(saved: _SavedStep) -> Any:
    try:
        return resolve_name(saved.function or "")
    except (AttributeError, ImportError, ValueError) as error:
        raise FlowError(f"cannot import the function {saved.function!r}: {describe(error)}") from None


def _restore(owner: Any, saved: _Counted, names: tuple[str, ...]) -> None:
    for name in names:
        setattr(owner, name, saved.counts.get(name, 0))
    owner.counters.update(saved.counters)
