"""Plain lines over one TCP connection into nothing, beside rsyslog's imptcp."""

import socket
import subprocess
import time
from functools import partial

from harness import RSYSLOG, chain, environment, fresh_folder, medians_in_turn, report, unused_port

_LINE = b"<134>Jan  2 09:00:00 web-1 shop[412]: request served from the cache of the edge server in 12 ms\n"
_LAST = b"<134>Jan  2 09:00:00 web-1 last: end\n"

# rsyslog cannot say when it is done, so it writes the last line, and only that, to a file.
_RSYSLOG = """
module(load="imptcp")
input(type="imptcp" address="127.0.0.1" port="{port}")
if $syslogtag == "last:" then action(type="omfile" file="{folder}/done")
stop
"""


def tcp(lines, rounds):
    if not RSYSLOG:
        report("TCP lines into nothing", "skipped: needs rsyslog")
        return
    count = 5 * lines
    seconds = medians_in_turn({name: partial(_seconds, name, count) for name in ("Wishbone", "rsyslog")}, rounds)
    for name in seconds:
        report(f"TCP lines into nothing: {name}", f"{count / seconds[name]:,.0f} events/s")
    speedup = seconds["rsyslog"] / seconds["Wishbone"]
    report("Events a second, against rsyslog", f"{speedup:.2f}x", "over 2x", speedup > 2)


def _seconds(name, count):
    folder, port = fresh_folder("tcp"), unused_port()
    if name == "Wishbone":
        command = chain("tcp", [{"module": "input.tcp", "arguments": {"port": port}}, {"module": "output.null"}])
    else:
        (folder / "conf").write_text(_RSYSLOG.format(port=port, folder=folder.resolve()))
        command = [RSYSLOG, "-n", "-f", folder.resolve() / "conf", "-i", "NONE"]
    with (
        subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as server,
        _connect(port) as client,
    ):
        started, block = time.perf_counter(), _LINE * 1000
        for _ in range(count // 1000):
            client.sendall(block)
        client.sendall(_LAST)
        client.shutdown(socket.SHUT_WR)
        # Both close the connection when they have read all of it.
        client.recv(1)
        while name == "rsyslog" and not (folder / "done").exists():
            time.sleep(0.001)
        elapsed = time.perf_counter() - started
        server.terminate()
        if name == "Wishbone" and f"delivered {count + 1:,}," not in server.stderr.read():
            raise SystemExit("Wishbone did not deliver every line.")
    return elapsed


def _connect(port):
    for _ in range(100):
        try:
            return socket.create_connection(("127.0.0.1", port))
        except OSError:
            time.sleep(0.05)
    raise SystemExit(f"Nothing listens on port {port}.")
