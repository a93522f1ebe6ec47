"""An HTTP server for outputs to send to, and a client for inputs."""

import base64
import http.client
import json
import ssl
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import trustme


class Received(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    client_port: int


class Endpoint(ThreadingHTTPServer):
    """`answer(request)` gives a status, or a status, body and headers; None hangs up."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.requests = []
        self.answer = lambda request: 200

    def answer_in_turn(self, *answers):
        rest = list(answers)
        self.answer = lambda request: rest.pop(0) if rest else 200

    @property
    def bodies(self):
        return [request.body.decode() for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Received(self.command, self.path, self.headers, self.rfile.read(length), self.client_address[1])
        answer = None
        if len(request.body) == length:
            self.server.requests.append(request)
            answer = self.server.answer(request)
        if answer is None:
            self.close_connection = True
            return
        status, body, headers = answer if isinstance(answer, tuple) else (answer, "", {})
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        self.do_POST()

    def do_PUT(self):
        self.do_POST()

    def log_message(self, *_):
        pass


def post(port, body=b"", path="/", headers={}, method="POST", tls=None):
    """Return the response, with its content in `text`."""
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=tls)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    with closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response


def make_certificate():
    """Write ca.pem and server.pem, and return contexts for a server and a client."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain("server.pem")
    return server, ssl.create_default_context(cafile="ca.pem")


def basic(login):
    return {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}
