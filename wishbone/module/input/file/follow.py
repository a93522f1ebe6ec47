"""Following files as they grow, appear, and are rotated."""

import os
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import perf_counter

from wishbone.actor.errors import describe
from wishbone.actor.identity import numbers
from wishbone.actor.threads import in_thread
from wishbone.module.input.base import InputModule
from wishbone.module.input.file import copies
from wishbone.module.input.file.content import READ_ERRORS, Stamp, stamp_of
from wishbone.module.input.file.followed import Checkpoint, Followed, Inode, Replaced, inode_of
from wishbone.module.input.file.shares import Found, Shares
from wishbone.module.input.positions import Positions
from wishbone.protocol.base import CHUNK_BYTES, Decoded

# An open file can still be read after it is deleted, but descriptors are scarce.
_MAX_OPEN = 128
# How many files that are gone we remember, in case a copy turns up.
_MAX_GONE = 1000


class Follow:
    def __init__(self, module: InputModule, positions: Positions, scan: Callable[[], Found], grace: float) -> None:
        self._module = module
        self._positions = positions
        self._scan = scan
        self._shares = Shares(module)
        self._grace = grace
        self._live: dict[Inode, Followed] = {}
        self._gone: deque[Followed] = deque()
        # Compressed files are read once they have stopped changing.
        self._changing: dict[Inode, Stamp] = {}
        self._kept_open: set[Followed] = set()

    def start(self, selection: list[str], *, at_end: bool) -> None:
        """`selection` is what the scan looks for; when that changes, so do the files that are ours."""
        saved, stage = self._positions.load(), self._module.stage
        is_new = saved.get("selection") != selection
        if not stage.instance.is_restarted:
            # Another instance may have saved the selection by now.
            is_new = bool(
                stage.instance.agree(f"{self._module.name} is new in {stage.store.fingerprint}", lambda: is_new)
            )
        ours = {
            key: value
            for key, value in saved.items()
            if key.startswith("follow:") and self._shares.is_ours(value["origin"], (value["device"], value["inode"]))
        }
        found = self._shares.ours_among(self._scan())
        for key, value in ours.items():
            if is_new and value["origin"] not in found:
                self._positions.step(key, None)()
            elif value["is_gone"]:
                self._gone.append(Followed.from_saved(key, value, self._module.decoder))
            else:
                self._resume(Followed.from_saved(key, value, self._module.decoder))
        if self._live:
            self._module.log.notice(f"Resuming {len(self._live):,} followed file(s); --from-start reads them again.")
        for path, status in found.items() if at_end and is_new else ():
            if inode_of(status) not in self._live:
                self._skip(self._track(path, status), status)
        self._positions.step("selection", selection)()
        self._positions.save()

    def run(self, interval: float) -> None:
        while True:
            started = perf_counter()
            found = self._shares.ours_among(in_thread(self._scan))
            # A pattern with very many files is looked at less often.
            pause = max(interval, 10 * (perf_counter() - started))
            if not self._poll(found):
                self._module.clock.sleep(pause)

    def close(self) -> None:
        for file in self._live.values():
            file.close()

    def _resume(self, file: Followed) -> None:
        # Device numbers can change with a reboot.
        with suppress(OSError):
            if (status := os.stat(file.path)).st_ino == file.inode[1]:
                file.inode = inode_of(status)
        self._live[file.inode] = file

    def _skip(self, file: Followed, status: os.stat_result) -> None:
        with suppress(*READ_ERRORS):
            content = file.open()
            end = content.length()
            # A line that is half written is ours, since the rest of it would make no sense alone.
            if not file.is_gzip and (delimiter := getattr(self._module.decoder, "delimiter", None)):
                last = content.read(max(end - CHUNK_BYTES, 0), min(end, CHUNK_BYTES))
                end -= len(last.rpartition(delimiter)[2])
            file.skip_to(end)
        file.stamp, file.modified_ns = stamp_of(status) if file.is_gzip else None, status.st_mtime_ns
        file.close()
        self._positions.step(file.key, file.to_saved())()

    def _track(self, path: str, status: os.stat_result) -> Followed:
        file = Followed(f"follow:{numbers.one():x}", path, inode_of(status), self._module.decoder)
        return self._live.setdefault(file.inode, file)

    def _poll(self, found: Found) -> bool:
        """Catch up with known files, then with new ones, oldest first. Return whether to look again at once."""
        by_inode = {inode_of(status): (path, status) for path, status in found.items()}
        is_behind = False
        for file in list(self._live.values()):
            if file.inode in by_inode:
                file.path, status = by_inode[file.inode]
                file.idle_since = None
                is_behind |= self._catch_up(file, status)
            else:
                self._drain(file)
        new = [(path, status) for inode, (path, status) in by_inode.items() if inode not in self._live]
        # All are known before any is read, so that an original is there to compare its copy with.
        tracked = [
            (self._track(path, status), status) for path, status in sorted(new, key=lambda one: one[1].st_mtime_ns)
        ]
        for file, status in tracked:
            is_behind |= self._catch_up(file, status)
        return is_behind

    def _drain(self, file: Followed) -> None:
        """Go on with a file that was renamed or deleted, until it has been quiet for a while."""
        status = file.content.status() if file.content else self._relocate(file)
        if status is None:
            self._retire(file, may_have_more=True)
            return
        now, position, modified_ns = self._module.clock.monotonic(), file.position, file.modified_ns
        self._catch_up(file, status)
        if file.idle_since is None:
            self._read_rotations(file, modified_ns)
        if file.idle_since is None or file.position != position:
            file.idle_since = now
        elif now - file.idle_since >= self._grace and file.inode in self._live:
            self._retire(file, may_have_more=False)

    def _relocate(self, file: Followed) -> os.stat_result | None:
        with suppress(OSError), os.scandir(os.path.dirname(file.path) or ".") as entries:
            for entry in entries:
                if entry.inode() == file.inode[1] and entry.is_file(follow_symlinks=False):
                    file.path = os.path.join(os.path.dirname(file.path), entry.name)
                    return entry.stat()
        return None

    def _catch_up(self, file: Followed, status: os.stat_result) -> bool:
        """Read what was there at the time of `status`. Return whether that was a lot."""
        stamp, position = stamp_of(status), file.position
        if stamp == file.stamp or not self._has_stopped_changing(file, stamp):
            return False
        try:
            file.verify()
            file.modified_ns = status.st_mtime_ns
            if (file.position and not file.is_copy) or self._place(file):
                self._read(file, stamp)
        except Replaced:
            self._retire(file, may_have_more=True)
        except FileNotFoundError:
            pass  # It moved since the scan; the next one says where.
        except READ_ERRORS as error:
            self._module.log.error(f"Cannot read {file.path} for now: {describe(error)}")
            # A damaged gzip file gets another try when it changes.
            file.stamp = stamp if file.content and file.is_gzip else None
            file.close()
        if file.is_gzip or (file not in self._kept_open and len(self._kept_open) >= _MAX_OPEN):
            file.close()
        elif file.content:
            self._kept_open.add(file)
        return file.position - position >= CHUNK_BYTES

    def _has_stopped_changing(self, file: Followed, stamp: Stamp) -> bool:
        if self._changing.pop(file.inode, None) == stamp or not file.is_gzip:
            return True
        self._changing[file.inode] = stamp
        return False

    def _place(self, file: Followed) -> bool:
        """Find where to start in a file of which nothing was read. Return False to decide later."""
        file.is_copy, file.head = False, b""
        file.move_to(Checkpoint())
        if not copies.looks_rotated(file.path):
            return True
        if original := copies.find_original(file, self._live.values()):
            length = file.open().length()
            if length > original.position:
                return False
            file.skip_to(length)
            file.is_copy = True
        elif original := copies.continue_gone(file, reversed(self._gone)):
            self._module.log.info(f"{file.path} is a copy of {original.origin}; only what is new in it is read.")
        return True

    def _read(self, file: Followed, stamp: Stamp) -> None:
        while not file.is_copy and (file.is_gzip or file.position < stamp[0]) and (decoded := file.read()):
            self._emit(file, decoded)
        file.stamp = stamp
        if file.is_gzip or file.is_copy or file.checkpoints[-1].offset == 0:
            self._emit(file, file.finish() if file.is_gzip else Decoded([]))

    def _retire(self, file: Followed, *, may_have_more: bool) -> None:
        """Let go of a file. If it was taken from us, look beside it for a copy that holds its rest."""
        del self._live[file.inode]
        self._kept_open.discard(file)
        file.close()
        self._gone.append(file)
        if len(self._gone) > _MAX_GONE:
            self._positions.step(self._gone.popleft().key, None)()
        copy = self._find_copy(file) if may_have_more else None
        is_continued = copy is not None and copy.position == file.checkpoints[-1].offset
        if copy:
            # With its original gone, a compressed copy is complete.
            self._changing[copy.inode] = stamp_of(status := copy.open().status())
            self._catch_up(copy, status)
        self._emit(file, Decoded([]) if is_continued else file.finish(), is_gone=True)
        if may_have_more:
            self._read_rotations(file, file.modified_ns)

    def _find_copy(self, original: Followed) -> Followed | None:
        for path, status in copies.rotations_of(original.origin).items():
            if inode_of(status) not in self._live and inode_of(status) != original.inode:
                file = self._track(path, status)
                with suppress(*READ_ERRORS):
                    if copies.continue_gone(file, [original]):
                        return file
                self._live.pop(file.inode).close()
        return None

    def _read_rotations(self, original: Followed, since_ns: int) -> None:
        """A file may have been rotated several times while we were not looking."""
        for path, status in copies.rotations_of(original.origin).items() if since_ns else ():
            is_known = inode_of(status) in self._live or any(
                gone.inode == inode_of(status) and gone.stamp == stamp_of(status) for gone in self._gone
            )
            if status.st_mtime_ns >= since_ns and not is_known:
                file = self._track(path, status)
                file.idle_since = self._module.clock.monotonic()
                self._changing[file.inode] = stamp_of(status)
                self._catch_up(file, status)

    def _emit(self, file: Followed, decoded: Decoded, *, is_gone: bool = False) -> None:
        on_settled = self._positions.step(file.key, file.to_saved(is_gone=is_gone), len(decoded.payloads))
        self._module.emit(*decoded, source=file.path, note={"path": file.path}, on_settled=on_settled)
        self._positions.wait_below_cap()
