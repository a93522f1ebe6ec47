"""Chooses the state folder of a pipeline, or of a part of one."""

import os
from collections.abc import Collection

from wishbone.config.blueprint import Blueprint
from wishbone.state.folder import default_folder, label

PART_PREFIX = "only-"


def state_folder(blueprint: Blueprint, state_dir: str | None, only: Collection[str] = ()) -> str | None:
    if state_dir:
        return state_dir
    folder = default_folder(blueprint.name, blueprint.root.file)
    targets = {ends.target for entry in blueprint.routingtable if entry and (ends := entry.ends())}
    # A part with an input carries on with the positions of the whole; workers may run beside it.
    if folder and only and targets.issuperset(only):
        part = "-".join(sorted(set(only)))
        return os.path.join(folder, PART_PREFIX + label(part, part))
    return folder
