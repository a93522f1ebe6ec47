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
    from costs.measure import floor, measure
    from costs.shapes import KEYS, LINES, RECORDS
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
    print("| Case | Small | 20 KB | Non-ASCII | Growth |\n" + "|---" * 5 + "|", file=table)
    for case in CASES:
        name = case.name + ", a million keys" * (case.shapes == KEYS) + " (I/O)" * case.does_io
        if re.search(pattern, name):
            costs = {shape: measure(case, shape, rounds) for shape in case.shapes}
            cells = ["", "", ""]
            for shape, cost in costs.items():
                mark = "**" * (cost.share_of_limit > 1 and not case.does_io)
                cells[1 if "20 KB" in shape else 2 if "non-ASCII" in shape else 0] = (
                    f"{mark}{_rounded(cost.ours)}{mark} / {_rounded(cost.bare)}"
                )
            growth = max(cost.growth for cost in costs.values())
            print(f"| {name} | {' | '.join(cells)} | {growth:.1f} |", file=table)
    print("One hop: " + ", ".join(f"{floor(shape)[1]:,.0f} ns for a {shape}" for shape in RECORDS + LINES), file=table)


def _rounded(nanoseconds):
    return f"{float(f'{nanoseconds:.3g}'):,.0f}"


main(int(sys.argv[1]), sys.argv[2])
