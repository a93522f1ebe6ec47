"""`wishbone failed`: the events that a pipeline has kept, whether or not it is running."""

import math
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import click
import msgspec

from wishbone.actor.errors import WishboneError, unknown
from wishbone.actor.log import printable
from wishbone.actor.module import ProcessModule
from wishbone.actor.ports import Input
from wishbone.cli.options import config_option, folder_of, only_option, state_dir_option
from wishbone.cli.run import Run
from wishbone.cli.running import run_until_done
from wishbone.config.blueprint import Blueprint
from wishbone.config.components import find
from wishbone.config.formats import load
from wishbone.router.router import Router
from wishbone.router.state_folder import PART_PREFIX
from wishbone.router.wiring import check_port
from wishbone.state.codec import Damaged
from wishbone.state.database import connect, noticing_damage
from wishbone.state.failed import Failed, Selection

_SHOWN_OF_DATA = 80


class Kept:
    """The failed events that a command line selects."""

    def __init__(
        self, config: tuple[str, ...], state_dir: str | None, only: list[str], ids: tuple[int, ...], module: str | None
    ) -> None:
        self.blueprint = load(*config)
        self.folder = folder_of(self.blueprint, state_dir, only)
        self.only = only
        self.modules = [*self.blueprint.modules, *self.blueprint.route_ends()]
        self._ids = ids
        self._module = module

    @contextmanager
    def selection(self) -> Iterator[Selection]:
        path = self.folder.database
        try:
            with noticing_damage(), closing(connect(path if os.path.exists(path) else "")) as database:
                yield self._checked(database)
        except Damaged as error:
            raise WishboneError(f"{path} is damaged ({error}); the next start sets it aside") from None
        except (sqlite3.Error, PermissionError) as error:
            raise WishboneError(f"cannot use {path}: {error}") from None

    def _checked(self, database: Connection) -> Selection:
        selection = Selection(database, self._ids, self._module)
        if self._ids and (absent := set(self._ids) - selection.ids()):
            raise click.UsageError(f"There is no failed event {min(absent)}.")
        if self._module and self._module not in (known := {*self.modules, *Selection(database).modules()}):
            raise click.UsageError(unknown("module", self._module, known))
        return selection


def _selecting(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        click.option("--json", "as_json", is_flag=True, help="Print JSON, one value a line."),
        click.option("--module", metavar="NAME", help="Only the events that failed in this module."),
        only_option,
        state_dir_option,
        config_option,
        click.argument("ids", nargs=-1, type=click.IntRange(0, 2**63 - 1), metavar="[ID]..."),
    ):
        command = decorate(command)
    return command


@click.group()
def failed() -> None:
    """List, show, replay or purge failed events. Without ids, a command takes them all."""


@failed.command("list")
@_selecting
def list_failed(as_json: bool, **selector: Any) -> None:
    """Print a line for each failed event."""
    kept, count = Kept(**selector), 0
    with kept.selection() as selection:
        for one in selection:
            count += 1
            click.echo(_json(_summary(one) | {"data": one.event.peek("data")}) if as_json else _line(one))
    if not count:
        click.echo(f"There are no failed events in {kept.folder.path}.", err=True)
    if parts := sorted(path.name for path in Path(kept.folder.path).glob(f"{PART_PREFIX}*")):
        click.echo(f"Parts keep their own, in {', '.join(parts)}; give their --only.", err=True)


@failed.command()
@_selecting
def show(as_json: bool, **selector: Any) -> None:
    """Print failed events whole."""
    with Kept(**selector).selection() as selection:
        for one in selection:
            whole = _json(_summary(one) | {"event": one.event.to_native()})
            click.echo(whole if as_json else msgspec.json.format(whole))


@failed.command()
@_selecting
@click.option("--to", metavar="MODULE.QUEUE", help="Put them into this queue instead.")
@click.option(
    "--run", is_flag=True, help="If no router is running, run the pipeline without its inputs until they are through."
)
def replay(as_json: bool, to: str | None, run: bool, **selector: Any) -> None:
    """Put failed events back into the queue where they failed, as they were on entering."""
    kept = Kept(**selector)
    module, _, queue = (to or "").partition(".")
    if to and not queue:
        raise click.UsageError("--to takes MODULE.QUEUE.")
    with kept.selection() as selection:
        for gone in ({module} if to else selection.modules()) - set(kept.blueprint.modules if to else kept.modules):
            raise click.UsageError(f"{unknown('module', gone, kept.blueprint.modules)} (--to names another queue)")
        if to:
            _check_queue(kept.blueprint, module, queue)
        count = selection.replay(module or None, queue or None)
    is_running = kept.folder.ring()
    when = "" if is_running or run or not count else " They go through at the next start, or now with --run."
    click.echo(_json({"replayed": count, "running": is_running}) if as_json else f"Put back {count:,} event(s).{when}")
    if run and not is_running:
        router = Router(
            kept.blueprint, state_dir=kept.folder.path, only=kept.only, run_inputs=False, color=sys.stderr.isatty()
        )
        sys.exit(run_until_done(Run(router)))


@failed.command()
@_selecting
def purge(as_json: bool, **selector: Any) -> None:
    """Delete failed events."""
    kept = Kept(**selector)
    with kept.selection() as selection:
        count = selection.purge()
    kept.folder.ring()
    click.echo(_json({"purged": count}) if as_json else f"Deleted {count:,} event(s).")


def _check_queue(blueprint: Blueprint, module: str, queue: str) -> None:
    entry = blueprint.modules[module]
    component = entry and find(entry.module, "wishbone.module", os.path.dirname(blueprint.root.file))
    if mistake := check_port(component if isinstance(component, type) else ProcessModule, module, queue, Input):
        raise click.UsageError(mistake)


def _summary(one: Failed) -> dict[str, Any]:
    time = datetime.fromtimestamp(one.time, UTC).isoformat(timespec="seconds")
    return {
        "id": one.id,
        "time": time,
        "module": one.module,
        "queue": one.queue,
        "error": one.error,
        "replayed": one.is_replayed,
    }


def _line(one: Failed) -> str:
    data = _json(one.event.peek("data"))
    shown = data if len(data) <= _SHOWN_OF_DATA else data[:_SHOWN_OF_DATA] + "..."
    where = f"{one.module}.{one.queue}{' (put back)' if one.is_replayed else ''}"
    return printable(f"{one.id:>5}  {_summary(one)['time']}  {where}  {one.error}  {shown}")


def _json(value: Any) -> str:
    return msgspec.json.encode(_showable(value)).decode()


def _showable(value: Any) -> Any:
    """A failed event often holds just what JSON cannot."""
    if isinstance(value, dict):
        return {str(_showable(key)): _showable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_showable(item) for item in value]
    if isinstance(value, str | bytes):
        return (value.encode(errors="backslashreplace") if isinstance(value, str) else value).decode(
            errors="backslashreplace"
        )
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value
