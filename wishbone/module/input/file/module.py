import glob
import gzip
import math
import os
import stat
import zlib
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import WishboneError, describe
from wishbone.module.input.base import CHUNK_BYTES, InputModule
from wishbone.module.input.pipe import read_pipe
from wishbone.protocol.base import Reject


class File(InputModule):
    """Read files, one event a line. A name that ends in `.gz` is decompressed."""

    default_protocol = "plain"

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[str, Doc("A file, or a glob whose files are read in order of name.")],
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        self._pattern = os.path.expanduser(path)
        self._paths: list[str] = []
        self._bytes_read = self._bytes_in_all = 0

    def start(self) -> None:
        if os.path.isdir(self._pattern):
            raise WishboneError(f"{self._pattern} is a folder; for its files write {os.path.join(self._pattern, '*')}")
        if os.path.exists(self._pattern) or not glob.has_magic(self._pattern):
            self._paths = [self._pattern]
        else:
            self._paths = sorted(filter(os.path.isfile, glob.glob(self._pattern, recursive=True)))
        if not self._paths:
            self.log.warning(f"No file matches {self._pattern}.")
        self._bytes_in_all = sum(map(os.path.getsize, self._paths))

    def progress(self) -> tuple[int, int]:
        return self._bytes_read, self._bytes_in_all

    def run(self) -> None:
        for path in self._paths:
            self._read(path)

    def _read(self, path: str) -> None:
        stream, note, before = self.decoder.stream(), {"path": path}, self._bytes_read
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    read_pipe(self, file.fileno(), path, note)
                    return
                read = gzip.GzipFile(fileobj=file).read1 if path.endswith(".gz") else file.read
                # What is appended meanwhile is not for us, or a job that writes to its own input would never end.
                size = math.inf if path.endswith(".gz") else os.fstat(file.fileno()).st_size
                while chunk := read(CHUNK_BYTES):
                    self._bytes_read = before + file.tell()
                    self.emit(*stream.feed(chunk), source=path, note=note)
                    if file.tell() - stream.unfinished_bytes >= size > 0:
                        return
        except (OSError, EOFError, zlib.error) as error:
            reject = Reject(stream.number + 1, b"", f"cannot read on: {describe(error)}", is_whole=False)
            self.emit([], [reject], source=path, note=note)
        else:
            self.emit(*stream.finish(), source=path, note=note)
