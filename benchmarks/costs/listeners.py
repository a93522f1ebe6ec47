"""Servers for the outputs to talk to, in a process of their own. It prints their ports, and ends with its stdin."""

import json
import socket
import sys
import threading

from harness import HERE

sys.path.append(str(HERE.parent / "tests"))
import vendors

import servers
from endpoint import Endpoint

_ANSWERS = {"/v1/users": vendors.AWAIR, "/v1/forecast": vendors.WEATHER, "/orders": [{"id": n} for n in range(100)]}


def answer(request):
    endpoint.requests.clear()
    smtp.mails.clear()
    found = (body for start, body in _ANSWERS.items() if request.path.startswith(start))
    return 200, next(found, {"ok": True, "status": 1}), {"Content-Type": "application/json"}


def discard(listener):
    while True:
        with listener.accept()[0] as connection:
            while connection.recv(1 << 20):
                pass


with Endpoint() as endpoint, servers.Smtp() as smtp, socket.socket(type=socket.SOCK_DGRAM) as udp:
    endpoint.answer = answer
    udp.bind(("127.0.0.1", 0))
    threading.Thread(target=discard, args=[tcp := socket.create_server(("127.0.0.1", 0))], daemon=True).start()
    ports = {"http": endpoint.server_port, "smtp": smtp.port, "udp": udp.getsockname()[1], "tcp": tcp.getsockname()[1]}
    print(json.dumps(ports), flush=True)
    sys.stdin.read()
