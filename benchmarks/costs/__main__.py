import gc
import os
import re
import sys
from importlib import import_module

from gevent import monkey

# As in the command.
monkey.patch_all()
gc.set_threshold(50_000)
bytes(4 << 20)

_GROUPS = "flow_modules", "process_modules", "templates", "protocols", "translated", "python_api", "outside"
# `clients`, `http` and `tcp` time these against real servers and peers.
_ELSEWHERE = re.compile(r"\.(amqp|mqtt|redis|sql|input\.(http|httpserver|tcp))$")


def main(rounds, pattern):
    from costs.cases import CASES
    from costs.measure import measure
    from wishbone.config.components import installed

    for group in _GROUPS:
        import_module(f"costs.{group}")
    words = {word for case in CASES for word in re.split(r"[ ,:]+", case.name)}
    for name in installed():
        kind, short = name.split(".")[1], name.removeprefix("wishbone.module.").removeprefix("wishbone.protocol.")
        if kind != "function" and short not in words and not _ELSEWHERE.search(name):
            sys.exit(f"No case covers {name}.")
    # The cases write events to stdout.
    table = os.fdopen(os.dup(1), "w", 1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    print("| Case | Data | ns an event | Bare loop | Share of the limit | Growth |\n" + "|---" * 6 + "|", file=table)
    for case in CASES:
        for shape in case.shapes:
            if re.search(pattern, f"{case.name}, {shape}"):
                cost = measure(case, shape, rounds)
                share = "I/O" if case.does_io else f"{cost.share_of_limit:.0%}" + " MISSED" * (cost.share_of_limit > 1)
                cells = case.name, shape, f"{cost.ours:,.0f}", f"{cost.bare:,.0f}", share, f"{cost.growth:.1f}"
                print(f"| {' | '.join(cells)} |", file=table)


main(int(sys.argv[1]), sys.argv[2])
