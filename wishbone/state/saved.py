"""The table of saved values: positions and keyed state, by module and key."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from sqlite3 import Connection
from typing import Any

from wishbone.actor.receipt import Receipt
from wishbone.state.codec import pack, unpack
from wishbone.state.folder import Folder
from wishbone.state.writer import Writer

# The router's own saved values; no module has this name.
_ROUTER = "_router"


class Saved:
    """Each save also writes the pipeline's fingerprint, which marks its run as cut short until it is forgotten."""

    def __init__(self, writer: Writer, fingerprint: Callable[[], str]) -> None:
        self._writer, self._fingerprint = writer, fingerprint
        # As last read; saving leaves it alone.
        self.by_module: dict[str, dict[str, Any]] = defaultdict(dict)
        self._unsaved: dict[tuple[str, str], Any] = {}
        self._awaiting_save: set[Receipt] = set()
        # The first save may be under way before the database exists.
        self._has_saved = False

    @property
    def is_of_other_pipeline(self) -> bool:
        return self.by_module[_ROUTER].get("fingerprint") not in (None, self._fingerprint())

    def read(self, database: Connection) -> None:
        for module, key, value in database.execute("SELECT module, key, value FROM saved"):
            self.by_module[module][key] = unpack(value)

    def read_again(self, modules: Collection[str]) -> None:
        def select(database: Connection) -> dict[str, list[Any]]:
            statement = "SELECT key, value FROM saved WHERE module = ?"
            return {module: database.execute(statement, (module,)).fetchall() for module in modules}

        def note(found: dict[str, list[Any]]) -> None:
            for module, rows in found.items():
                self.by_module[module] = {key: unpack(value) for key, value in rows}

        self._writer.submit(select, note)

    def save(self, module: str, key: str, value: Any, receipt: Receipt | None) -> None:
        if not self._unsaved:
            self._writer.before_next_commit(self._save_now)
        self._unsaved[module, key], self._has_saved = value, True
        if receipt and receipt not in self._awaiting_save:
            receipt.hold()
            self._awaiting_save.add(receipt)

    def _save_now(self) -> None:
        if not self._unsaved and not self._awaiting_save:
            return
        values = self._unsaved | {(_ROUTER, "fingerprint"): self._fingerprint()}
        receipts, self._unsaved, self._awaiting_save = self._awaiting_save, {}, set()
        removed = [key for key, value in values.items() if value is None]
        rows = [(*key, pack(value, or_repr=True)) for key, value in values.items() if value is not None]

        def write(database: Connection) -> None:
            database.executemany("DELETE FROM saved WHERE module = ? AND key = ?", removed)
            database.executemany("REPLACE INTO saved VALUES (?, ?, ?)", rows)

        cover = Receipt.covering(receipts)
        for receipt in receipts:
            receipt.release()
        self._writer.submit(write, lambda _: cover.release())

    def forget(self, keeping: tuple[str, ...], folder: Folder | None) -> None:
        for module, saved in self.by_module.items():
            self.by_module[module] = {key: value for key, value in saved.items() if key.startswith(keeping)}
        self._unsaved = {place: value for place, value in self._unsaved.items() if place[1].startswith(keeping)}
        if folder and folder.is_ours and (self._has_saved or os.path.exists(folder.database)):
            # Saving comes first, because it writes the fingerprint.
            self._save_now()
            statement = "DELETE FROM saved WHERE 1" + " AND instr(key, ?) != 1" * len(keeping)
            self._writer.submit(lambda database: database.execute(statement, keeping))
