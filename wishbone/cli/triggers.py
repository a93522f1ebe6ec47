"""`wishbone triggers`: workflows that are started by files."""

import json
import os
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from wishbone.actor.arguments import to_seconds
from wishbone.actor.log import printable
from wishbone.cli.options import graph_options
from wishbone.cli.run import Run
from wishbone.cli.running import run_until_done
from wishbone.config.problems import ConfigError
from wishbone.router.router import Router
from wishbone.state.triggers import TriggerSet, TriggerStore

_PROPERTIES = "filedatastores.properties"

_state_dir = click.option("--state-dir", metavar="FOLDER", help="Where the triggers and their history are kept.")
_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one value a line.")
_folder = click.Path(exists=True, file_okay=False, resolve_path=True)


@click.group()
def triggers() -> None:
    """Start workflows when files arrive."""


@triggers.command()
@click.option("--workflows", type=_folder, required=True, help="The folder of bootstrap files.")
@_state_dir
@click.option("--settle", type=to_seconds, default="1", metavar="DURATION", help="How long a file must not change.")
@click.option("--poll", is_flag=True, help="Look each second, as a network mount needs.")
@click.option(
    "--drain-timeout",
    type=to_seconds,
    default="30",
    metavar="DURATION",
    help="How long a stop or a load waits for a run.",
)
@graph_options
def serve(
    workflows: str, state_dir: str | None, drain_timeout: float, graph_address: str | None, **watching: Any
) -> None:
    """Watch the locations of the loaded triggers, and run their workflows."""
    from wishbone.triggers.server import blueprint_of

    store = TriggerStore(state_dir)
    if (stored := store.read()).workflows != workflows:
        store.replace(replace(stored, workflows=workflows))

    read = partial(blueprint_of, store, workflows, watching)
    router = Router(read(), state_dir=store.folder.path, drain_timeout=drain_timeout, color=sys.stderr.isatty())

    def for_page() -> dict[str, Any]:
        return {"triggers": store.read().triggers, "runs": store.recent_runs()}

    sys.exit(run_until_done(Run(router, read), graph_address=graph_address, more_on_page=for_page))


@triggers.command()
@click.argument("file")
@click.option("--workflows", type=_folder, help="The folder of bootstrap files; by default, the one last served.")
@click.option(
    "--datastores",
    type=click.Path(exists=True, dir_okay=False),
    help=f"By default {_PROPERTIES} beside FILE, among the workflows, or here.",
)
@_state_dir
def load(file: str, workflows: str | None, datastores: str | None, state_dir: str | None) -> None:
    """Check a trigger file, and put it in the place of the previous one."""
    from wishbone.triggers.backups import Backups
    from wishbone.triggers.file import TriggerFile
    from wishbone.triggers.locations import Locations
    from wishbone.triggers.workflows import workflows_in

    store = TriggerStore(state_dir)
    before = store.read()
    if not (workflows := workflows or before.workflows):
        raise click.UsageError("No server has run yet, so give --workflows.")
    nearby = (
        os.path.join(folder, _PROPERTIES) for folder in (os.path.dirname(file), workflows, store.folder.path, ".")
    )
    known = workflows_in(workflows)
    try:
        found = TriggerFile(known, Locations(datastores or next(filter(os.path.exists, nearby), None))).read(file)
    except ConfigError as error:
        store.record_load(file=os.path.abspath(file), ok=False, summary=str(error))
        raise
    kept = {replace(trigger, since=0): trigger for trigger in before.triggers}
    loaded = [kept.get(trigger) or replace(trigger, since=time.time()) for trigger in found]
    for trigger in loaded:
        with suppress(OSError):
            Backups(store, trigger, known[trigger.workflow]).begin()
    store.replace(TriggerSet(loaded, workflows))
    summary = f"{len(loaded)} trigger(s) for {len({trigger.workflow for trigger in loaded})} workflow(s)"
    store.record_load(file=os.path.abspath(file), ok=True, summary=summary)
    click.echo(f"Loaded {summary}.")


@triggers.command("list")
@_state_dir
@_as_json
def list_triggers(state_dir: str | None, as_json: bool) -> None:
    """Print the triggers in force."""
    for one in TriggerStore(state_dir).read().triggers:
        options = " replaceSource" * one.replace_source + f" appendExtension={one.append_extension}" * bool(
            one.append_extension
        )
        line = f"{one.workflow}: {one.source} <- {one.pattern} in {one.location}{options}"
        click.echo(msgspec.json.encode(one) if as_json else printable(line))


@triggers.command()
@_state_dir
@_as_json
def history(state_dir: str | None, as_json: bool) -> None:
    """Print every load and run, oldest first."""
    for entry in TriggerStore(state_dir).history():
        moment = datetime.fromtimestamp(entry["time"], UTC).isoformat(timespec="seconds")
        what = f"{entry['workflow']} for {entry['file']}" if entry["kind"] == "run" else entry["file"]
        line = f"{moment}  {entry['kind']:<4}  {'ok' if entry['ok'] else 'FAILED':<6}  {what}: {entry['summary']}"
        click.echo(json.dumps(entry) if as_json else printable(line))
