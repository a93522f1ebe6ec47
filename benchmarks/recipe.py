"""A Flows recipe beside the bootstrap file that a person would write for the same job."""

import filecmp
import sys
from functools import partial

from data import WORK, json_lines
from harness import chain, fresh_folder, medians_in_turn, report, seconds_of, start_command

# One line in some tens, and nearly every line.
_PATTERNS = {"few": r'"status": ?5', "most": r'"status": ?[23]'}


def recipe(lines, rounds):
    for share, pattern in _PATTERNS.items():
        _compare(share, pattern, json_lines(lines), rounds)


def _compare(share, pattern, source, rounds):
    (WORK / "recipe.ini").write_text(
        f"[read]\ntype = readfile\ninput = {source}\n"
        f"[pick]\ntype = filter\ninput = read\nregex = {pattern}\n"
        f"[write]\ntype = log\ninput = pick\noption = {WORK}/recipe/out\n"
    )
    by_hand = [
        {"module": "input.file", "arguments": {"path": str(source)}},
        {"module": "flow.filter", "arguments": {"regex": pattern}},
        {"module": "output.file", "arguments": {"path": f"{WORK}/by hand/out"}},
    ]
    commands = {"recipe": start_command(WORK / "recipe.ini"), "by hand": chain("by-hand", by_hand)}

    def run(name):
        fresh_folder(name)
        return seconds_of(commands[name])

    seconds = medians_in_turn({name: partial(run, name) for name in commands}, rounds)
    if not filecmp.cmp(WORK / "recipe/out", WORK / "by hand/out", shallow=False):
        sys.exit("The output of the recipe differs from that of the bootstrap file.")
    ratio = seconds["recipe"] / seconds["by hand"]
    figure = f"{seconds['recipe']:.2f} s, {ratio:.2f}x"
    report(f"Recipe that logs {share} lines, against a bootstrap file", figure, "at most 1.5x", ratio <= 1.5)
