"""Tells a rotated or compressed copy of a followed file from a file that only starts alike.

Content alone cannot: two files may both hold just `id,name`, and each must be read. So a
copy also needs a name such as log rotation gives.
"""

import glob
import os
import re
from collections.abc import Iterable

from wishbone.module.input.file.followed import HEAD_BYTES, WINDOW_BYTES, Followed
from wishbone.module.input.file.pattern import matching

_ROTATION = re.compile(r"(?:[._-](?:\d[\dT]*|old|bak))*(?:\.gz)?$")
_DATE_IN_STEM = re.compile(r"[._-]\d{4}-?\d\d-?\d\d[\dT_.-]*(?=\.[A-Za-z]+$)")


def looks_rotated(path: str) -> bool:
    return family(path) != os.path.basename(path)


def rotations_of(path: str) -> dict[str, os.stat_result]:
    """Return the files beside a path that are named as its rotations, oldest first."""
    stem = os.path.splitext(path)[0]
    found = matching(glob.escape(stem) + "?*", [])
    rotations = [
        (other, status) for other, status in found.items() if other != path and family(other) == os.path.basename(path)
    ]
    return dict(sorted(rotations, key=lambda rotation: rotation[1].st_mtime_ns))


def continue_gone(file: Followed, gone: Iterable[Followed]) -> Followed | None:
    """If the file is a copy of one that is gone, move it to where that one was left, and return that."""
    content = file.open()
    head = content.read(0, HEAD_BYTES)
    for original in gone:
        if _is_named_after(file, original) and original.head and head.startswith(original.head):
            # The copy may have been made a moment before our last read.
            for checkpoint in reversed(original.checkpoints):
                if checkpoint.offset and content.has(checkpoint.window, ending_at=checkpoint.offset):
                    file.head = head[: checkpoint.offset]
                    file.move_to(checkpoint)
                    return original
    return None


def find_original(file: Followed, live: Iterable[Followed]) -> Followed | None:
    """Return the live file that starts with all that this one holds."""
    for original in live:
        if original is not file and not original.is_copy and _is_named_after(file, original):
            ours, theirs = file.open(), original.open()
            head = ours.read(0, HEAD_BYTES)
            if head and theirs.has(head, ending_at=len(head)):
                length = ours.length()
                window = ours.read(max(length - WINDOW_BYTES, 0), min(length, WINDOW_BYTES))
                if theirs.has(window, ending_at=length):
                    return original
    return None


def _is_named_after(file: Followed, original: Followed) -> bool:
    if original.is_gzip:
        return False
    # Some programs give the compressed file a new name; then it takes a whole head to be sure.
    if file.is_gzip and len(original.head) == HEAD_BYTES:
        return True
    # A plain copy is made from the file in use; any of a family may be compressed.
    name = family(original.origin) if file.is_gzip else os.path.basename(original.origin)
    is_neighbour = os.path.dirname(file.path) == os.path.dirname(original.origin)
    return is_neighbour and family(file.path) == name


def family(path: str) -> str:
    return _DATE_IN_STEM.sub("", _ROTATION.sub("", os.path.basename(path), count=1))
