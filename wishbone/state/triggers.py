"""The set of triggers in force, and the audit trail of loads and runs. These files are a stored format."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from wishbone.actor.errors import WishboneError
from wishbone.state.folder import Folder, default_folder

VERSION = 1
_RECENT_RUNS, _RECENT_BYTES = 20, 100_000


class Trigger(Struct, frozen=True):
    workflow: str
    source: str
    # The folder to watch.
    location: str
    pattern: str
    replace_source: bool = False
    append_extension: str = ""
    # When it was first loaded; files from before then start nothing.
    since: float = 0


class TriggerSet(Struct):
    triggers: list[Trigger] = []
    # Where the workflows were when the set was loaded or last served.
    workflows: str | None = None
    version: int = VERSION


class TriggerStore:
    def __init__(self, state_dir: str | None) -> None:
        self.folder = Folder(state_dir or default_folder("triggers", "") or "")
        self.set_path = os.path.join(self.folder.path, "triggers.json")
        self.runs_path = os.path.join(self.folder.path, "runs.jsonl")
        self._loads_path = os.path.join(self.folder.path, "loads.jsonl")

    def read(self) -> TriggerSet:
        try:
            stored = msgspec.json.decode(Path(self.set_path).read_bytes(), type=TriggerSet)
        except FileNotFoundError:
            return TriggerSet()
        except (OSError, msgspec.DecodeError) as error:
            raise WishboneError(
                f"cannot read {self.set_path}: {error}; move it away and load the triggers again"
            ) from None
        if stored.version > VERSION:
            raise WishboneError(f"{self.set_path} has format {stored.version}, from a newer Wishbone")
        return stored

    def replace(self, stored: TriggerSet) -> None:
        self.folder.create()
        os.replace(self.folder.new_file("triggers", msgspec.json.format(msgspec.json.encode(stored))), self.set_path)

    def record_load(self, **entry: Any) -> None:
        self._append(self._loads_path, {"kind": "load", **entry})

    def record_run(self, **entry: Any) -> None:
        self._append(self.runs_path, {"kind": "run", **entry})

    def history(self) -> list[dict[str, Any]]:
        return sorted(_entries(self._loads_path) + _entries(self.runs_path), key=lambda entry: entry["time"])

    def recent_runs(self) -> list[dict[str, Any]]:
        """Return the last ones, newest first."""
        return _entries(self.runs_path, _RECENT_BYTES)[::-1][:_RECENT_RUNS]

    def _append(self, path: str, entry: dict[str, Any]) -> None:
        self.folder.create()
        readable = json.dumps(entry | {"time": time.time()}, ensure_ascii=False).encode(errors="replace")
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", buffering=0) as file:
            file.write(readable + b"\n")
            os.fsync(file.fileno())


def _entries(path: str, last_bytes: int | None = None) -> list[dict[str, Any]]:
    entries = []
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - last_bytes, 0) if last_bytes else 0)
        for line in file:
            # The seek, or a power cut, may have torn one.
            with suppress(ValueError):
                entries.append(json.loads(line))
    return entries
