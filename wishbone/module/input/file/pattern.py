"""Which files an input reads."""

import glob
import os
import stat
from contextlib import suppress
from fnmatch import fnmatchcase


def matching(pattern: str, exclude: list[str]) -> dict[str, os.stat_result]:
    """Return the regular files that a path or glob names, in order of name."""
    found = {}
    for path in [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True)):
        names = path, os.path.basename(path)
        if not any(fnmatchcase(name, unwanted) for name in names for unwanted in exclude):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    found[path] = status
    return found
