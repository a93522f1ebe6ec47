"""The socket through which `top` and `tap` reach a running router. Each side sends lines of JSON."""

import errno
import glob
import json
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import gevent
import msgspec
from gevent import socket

from wishbone.actor.errors import WishboneError
from wishbone.live.subject import Subject

_LONGEST_REQUEST = 4096


def _stem(state_folder: str) -> str:
    """A socket's path must be short, and the same for a service and a shell; so it is not in the state folder."""
    folder = f"/tmp/wishbone-{os.getuid()}"
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is not a folder for this user alone")
    return os.path.join(folder, blake2b(os.fsencode(state_folder), digest_size=8).hexdigest())


class Control:
    def __init__(self, state_folder: str, subject: Subject) -> None:
        self._subject = subject
        self._path = f"{_stem(state_folder)}-{os.getpid()}"
        for path in glob.glob(f"{_stem(state_folder)}-*"):
            with socket.socket(socket.AF_UNIX) as probe, suppress(FileNotFoundError):
                # Its router has crashed.
                if probe.connect_ex(path) == errno.ECONNREFUSED:
                    os.remove(path)
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(self._path)
        self._listener.listen()
        self._accepting = gevent.spawn(self._accept)

    def close(self) -> None:
        self._accepting.kill()
        self._listener.close()
        with suppress(OSError):
            os.remove(self._path)

    def _accept(self) -> None:
        while True:
            try:
                gevent.spawn(self._serve, self._listener.accept()[0])
            except OSError:
                # Out of descriptors, for now.
                gevent.sleep(1)

    def _serve(self, client: Any) -> None:
        with client, client.makefile("rb") as reader, suppress(OSError, ValueError):
            for answer in self._answers_to(json.loads(reader.readline(_LONGEST_REQUEST))):
                client.sendall(json.dumps(answer).encode() + b"\n")

    def _answers_to(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if "tap" in request:
            yield from self._subject.tap(request["tap"], request["rate"], request["whole"])
            return
        while True:
            yield {"picture": msgspec.to_builtins(self._subject.picture())}
            gevent.sleep(request["interval"])


def ask(state_folder: str, **request: Any) -> Iterator[dict[str, Any]]:
    """Yield the answers of the router with this state folder, until it ends."""
    try:
        paths = glob.glob(f"{_stem(state_folder)}-*")
    except OSError as error:
        raise WishboneError(f"cannot reach a router: {error}") from None
    for path in paths:
        with socket.socket(socket.AF_UNIX) as connection:
            if connection.connect_ex(path):
                continue
            connection.sendall(json.dumps(request).encode() + b"\n")
            with connection.makefile("rb") as reader, suppress(ConnectionResetError):
                for answer in (json.loads(line) for line in reader if line.endswith(b"\n")):
                    if "error" in answer:
                        raise WishboneError(answer["error"])
                    yield answer
            return
    raise WishboneError(
        "no router is running for this file; give the --config, --state-dir and --only that it was started with"
    )
