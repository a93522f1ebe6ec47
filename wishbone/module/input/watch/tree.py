"""Lists what is in a watched place."""

import os
import stat
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple


class Entry(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    is_folder: bool


class Tree(NamedTuple):
    root: str
    is_recursive: bool
    patterns: list[str]
    exclude: list[str]
    ignores_case: bool
    lists_folders: bool

    def scan(self) -> tuple[dict[str, Entry], list[str]]:
        """Return the wanted entries by path, and the folders in which a change could alter them."""
        entries: dict[str, Entry] = {}
        if not os.path.isdir(self.root):
            with suppress(FileNotFoundError):
                entries[self.root] = _entry(os.stat(self.root))
            return entries, [os.path.dirname(self.root) or "."]
        folders = [self.root]
        for folder in folders:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as listing:
                for item in listing:
                    if self._matches(item.path, self.exclude):
                        continue
                    if self.is_recursive and item.is_dir(follow_symlinks=False):
                        folders.append(item.path)
                    if self._matches(item.path, self.patterns) and (
                        item.is_file() or (self.lists_folders and item.is_dir())
                    ):
                        with suppress(FileNotFoundError):
                            entries[item.path] = _entry(item.stat())
        return entries, folders

    def _matches(self, path: str, patterns: list[str]) -> bool:
        names = os.path.basename(path), path[len(os.path.join(self.root, "")) :]
        if self.ignores_case:
            return any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in patterns)
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _entry(status: os.stat_result) -> Entry:
    # A folder changes with each file in it, which is reported anyway.
    if stat.S_ISDIR(status.st_mode):
        return Entry(status.st_ino, 0, 0, True)
    return Entry(status.st_ino, status.st_size, status.st_mtime_ns, False)
