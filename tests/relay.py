"""A TCP relay on loopback, which a test can cut as a network would."""

import socket
import threading
from contextlib import suppress


class Relay:
    """While it is cut, nothing gets through and nothing is closed."""

    def __init__(self, port):
        self._target = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._is_open = threading.Event()
        self._is_open.set()
        self.cut, self.mend = self._is_open.clear, self._is_open.set

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.mend()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=[self._listener.accept()[0]], daemon=True).start()

    def _connect(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
            back = threading.Thread(target=self._copy, args=[server, client], daemon=True)
            back.start()
            self._copy(client, server)
            back.join()

    def _copy(self, source, target):
        with suppress(OSError):
            while chunk := source.recv(65536):
                self._is_open.wait()
                target.sendall(chunk)
        self._is_open.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
