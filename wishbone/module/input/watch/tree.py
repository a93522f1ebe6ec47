"""Lists what is in a watched place."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import NamedTuple


class Entry(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    is_folder: bool


class Scan(NamedTuple):
    # The wanted entries, by path.
    entries: dict[str, Entry]
    # Those in which a change could alter the entries.
    folders: list[str]
    # By path, why a file or folder could not be examined.
    troubles: dict[str, str]


class Tree(NamedTuple):
    root: str
    is_recursive: bool
    patterns: list[str]
    exclude: list[str]
    ignores_case: bool
    lists_folders: bool

    def scan(self) -> Scan:
        found = Scan({}, [], {})
        if not os.path.isdir(self.root):
            with suppress(FileNotFoundError):
                found.entries[self.root] = _entry(os.stat(self.root))
            found.folders.append(os.path.dirname(self.root) or ".")
            return found
        found.folders.append(self.root)
        # Without the root there is nothing to watch, so its errors are the module's.
        with suppress(FileNotFoundError, NotADirectoryError):
            self._list(self.root, found)
        for folder in islice(found.folders, 1, None):
            with _examining(folder, found):
                self._list(folder, found)
        return found._replace(folders=[folder for folder in found.folders if folder not in found.troubles])

    def _list(self, folder: str, found: Scan) -> None:
        with os.scandir(folder) as listing:
            for item in listing:
                if self._matches(item.path, self.exclude):
                    continue
                with _examining(item.path, found):
                    if self.is_recursive and item.is_dir(follow_symlinks=False):
                        found.folders.append(item.path)
                    if self._matches(item.path, self.patterns) and (
                        item.is_file() or (self.lists_folders and item.is_dir())
                    ):
                        found.entries[item.path] = _entry(item.stat())

    def _matches(self, path: str, patterns: list[str]) -> bool:
        names = os.path.basename(path), path[len(os.path.join(self.root, "")) :]
        if self.ignores_case:
            return any(fnmatchcase(name.lower(), pattern.lower()) for name in names for pattern in patterns)
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


@contextmanager
def _examining(path: str, found: Scan) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        found.troubles[path] = error.strerror or str(error)


def _entry(status: os.stat_result) -> Entry:
    # A folder changes with each file in it, which is reported anyway.
    if stat.S_ISDIR(status.st_mode):
        return Entry(status.st_ino, 0, 0, True)
    return Entry(status.st_ino, status.st_size, status.st_mtime_ns, False)
