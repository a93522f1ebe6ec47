"""What `start` and `debug` do with their options."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from wishbone.actor.instance import SUPERVISOR
from wishbone.cli.building import build_router, load_blueprint
from wishbone.cli.run import Run, Runnable
from wishbone.cli.running import run_until_done
from wishbone.cli.watching import Watcher
from wishbone.router.state_folder import state_folder


def launch(
    instances: int,
    dry_run: bool,
    stats: float,
    graph_address: str | None,
    *,
    shows_queues: bool,
    pid_file: str | None = None,
    **settings: Any,
) -> NoReturn:
    """With `pid_file`, go into the background."""
    table_interval = stats if stats > 0 else settings["frequency"] if shows_queues else None
    settings["very_verbose"] |= dry_run
    build: Callable[[int], Run] = partial(_build, instances, **settings)
    if dry_run:
        build(SUPERVISOR if instances > 1 else 1)
        sys.exit()
    if instances > 1:
        from wishbone.cli.instances import member, processes

        if role := processes.inherited_role():
            member.serve(role.channel, partial(build, role.number), in_background=False)
    daemon = None
    if pid_file:
        from wishbone.cli.daemon import Daemon

        daemon = Daemon(pid_file)
        daemon.fork()
    pid = os.getpid()
    try:
        run = _supervisor(instances, build, in_background=bool(daemon)) if instances > 1 else build(1)
        sys.exit(
            run_until_done(run, table_interval, on_start=daemon.detach if daemon else None, graph_address=graph_address)
        )
    finally:
        if daemon and os.getpid() == pid:
            daemon.remove_pid_file()


def _supervisor(count: int, build: Callable[[int], Run], *, in_background: bool) -> Runnable:
    """The instances part from this process here, and never return."""
    from wishbone.cli.instances import member, processes
    from wishbone.cli.instances.supervisor import Supervisor

    forked = processes.fork(count)
    if isinstance(forked, processes.Role):
        member.serve(forked.channel, partial(build, forked.number), in_background=in_background)
    return Supervisor(build(SUPERVISOR).router, forked)


def _build(count: int, number: int, nocolor: bool, profile: bool, watch: bool, **settings: Any) -> Run:
    # Before the files are read, so that no later save is missed.
    watcher = Watcher(settings["config"]) if watch else None
    read_files = partial(load_blueprint, *map(settings.pop, ("config", "sources", "cycle", "pause")))
    blueprint = read_files()
    if count > 1:
        from wishbone.state.siblings import Siblings

        folder = state_folder(blueprint, settings["state_dir"], settings["only"])
        settings["instance"] = Siblings(number, count, os.path.abspath(folder or ""))
    router = build_router(blueprint, color=sys.stderr.isatty() and not nocolor, **settings)
    return Run(router, read_files, watcher, profiles=profile)
