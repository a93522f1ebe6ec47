"""Keeps the last version seen of a source, so that it can be backed up once it has been overwritten."""

import filecmp
import os
import shutil
from hashlib import blake2b
from itertools import count

from wishbone.config.formats import load
from wishbone.state.triggers import Trigger, TriggerStore
from wishbone.triggers.workflows import sources_of


class Backups:
    def __init__(self, store: TriggerStore, trigger: Trigger, workflow_path: str) -> None:
        self._extension = trigger.append_extension
        sources = sources_of(load(workflow_path)) if self._extension else {}
        self._name = os.path.basename(sources.get(trigger.source, ""))
        self._watched = os.path.join(trigger.location, self._name)
        key = blake2b(os.fsencode(f"{trigger.workflow}\0{self._watched}"), digest_size=8).hexdigest()
        self._last_seen = os.path.join(store.folder.path, "versions", key)
        self._folder = os.path.join(store.folder.path, "backups")

    def begin(self) -> None:
        if self._extension and os.path.isfile(self._watched) and not os.path.exists(self._last_seen):
            os.replace(self._copy(), self._last_seen)

    def on_new_version(self, path: str) -> str | None:
        """Return where the version before this one now is, if that is to be backed up."""
        if not self._extension or path != self._watched:
            return None
        copy, backup = self._copy(), None
        # After a crash, the same version comes again.
        if os.path.exists(self._last_seen) and not filecmp.cmp(copy, self._last_seen, shallow=False):
            os.makedirs(self._folder, exist_ok=True)
            names = (
                os.path.join(self._folder, self._name + self._extension.replace("#", str(number)))
                for number in count(1)
            )
            backup = next(name for name in names if "#" not in self._extension or not os.path.exists(name))
            os.replace(self._last_seen, backup)
        os.replace(copy, self._last_seen)
        return backup

    def _copy(self) -> str:
        os.makedirs(os.path.dirname(self._last_seen), exist_ok=True)
        copy = shutil.copyfile(self._watched, f"{self._last_seen}.{os.getpid()}")
        with open(copy, "rb") as file:
            os.fsync(file.fileno())
        return copy
