"""Each command, on a small input and on one ten times as large, beside a program that only reads the same file."""

import json
import subprocess
import sys
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

import yaml
from harness import WISHBONE, environment, fresh_folder, medians_in_turn, report, seconds_of

_BARE = "import gevent, jinja2, yaml, click, msgspec; yaml.load(open('job.yaml'), yaml.CSafeLoader)"
_CONFIG = "--config", "job.yaml"
_FAILED = "--config", "failing.yaml"
_TRIGGERS = "--state-dir", "triggers"


def commands(_lines, rounds):
    small, large = (_seconds_by_command(size, rounds) for size in (50, 500))
    print("Milliseconds with 50 and 500 modules, actions, cases or triggers; or with 5,000 and 50,000 failed events")
    for name in small:
        growth = large[name] / small[name]
        report(name, f"{small[name] * 1000:,.0f} and {large[name] * 1000:,.0f}", "at most 10x", growth <= 10)


def _seconds_by_command(size, rounds):
    def timed(*arguments, before=lambda: None):
        return lambda: (before(), seconds_of([WISHBONE, *arguments]))[1]

    def fail_events():
        subprocess.run([WISHBONE, "failed", "purge", *_FAILED], env=environment(), capture_output=True, check=True)
        subprocess.run([WISHBONE, "start", *_FAILED], env=environment(), capture_output=True)

    def start_in_background():
        seconds_of([WISHBONE, "start", "--config", "service.yaml", "--fork", "--syslog", "./no-syslog"])

    with chdir(fresh_folder("commands")):
        _write_inputs(size)
        fail_events()
        runs = {
            "the imports, and reading the file": partial(seconds_of, [sys.executable, "-c", _BARE]),
            **{name: timed(name, *_CONFIG) for name in ("start", "debug", "check", "graph")},
            "start, a Flows recipe": timed("start", "--config", "recipe.ini"),
            "start, an Octopus file": timed("start", "--config", "hub.yaml"),
            "convert": timed("convert", "recipe.ini"),
            "trace": timed("trace", *_CONFIG, "--event", '{"n": 1}'),
            "test": timed("test", "small.test.yaml"),
            "list": timed("list"),
            "show": timed("show", "flow.count"),
            "schema": timed("schema"),
            "new": timed("new", "fresh", before=lambda: [path.unlink() for path in Path().glob("fresh*")]),
            "stop": timed("stop", before=start_in_background),
            **{f"failed {name}": timed("failed", name, *_FAILED) for name in ("list", "show", "replay")},
            "failed purge": timed("failed", "purge", *_FAILED),
            "start, to fail every event": lambda: seconds_of([WISHBONE, "start", *_FAILED], status=1),
            "triggers load": timed("triggers", "load", "triggers.yaml", "--workflows", "workflows", *_TRIGGERS),
            **{f"triggers {name}": timed("triggers", name, *_TRIGGERS) for name in ("list", "history")},
        }
        seconds = medians_in_turn(runs, rounds)
        with _service():
            where = "--config", "service.yaml"
            views = {
                "top": timed("top", *where, "--interval", "0.01"),
                "tap": timed("tap", "m0.outbox", *where, "--count", "1"),
            }
            return seconds | medians_in_turn(views, rounds)


@contextmanager
def _service():
    command = [WISHBONE, "start", "--config", "service.yaml"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as router:
        next(line for line in router.stderr if "Instance started" in line)
        yield
        router.terminate()


def _job(size, source):
    """A tree, since an event expires after 254 modules in a row."""
    modules = {"m0": source}
    for number in range(1, size):
        edits = [{"set": [f"{{{{ data.n + {number} }}}}", "data.n"]}]
        modules[f"m{number}"] = {"module": "process.modify", "arguments": {"expressions": edits}}
    return {"modules": modules, "routingtable": [f"m{(n - 1) // 2}.outbox -> m{n}.inbox" for n in range(1, size)]}


def _write_inputs(size):
    def generator(**arguments):
        return {"module": "input.generator", "arguments": {"payload": {"n": 1}, **arguments}}

    case = {"steps": [{"send": "m0.outbox", "data": [{"n": 1}]}, {"expect": "m1.outbox", "data": [{"n": 2}]}]}
    nodes = {f"n{n}": {"plugin": "sink.log", "flow": "* ->", "level": "debug"} for n in range(size)}
    triggers = [{"source": "read", "location": str(Path.cwd()), "filenamePattern": f"in-{n}"} for n in range(size)]
    documents = {
        "job.yaml": _job(size, generator(count=1)),
        "service.yaml": _job(size, generator(interval=0.1)),
        "small.yaml": _job(5, generator()),
        "small.test.yaml": {"tests": [json.loads(json.dumps(case)) | {"name": f"case {n}"} for n in range(size)]},
        "failing.yaml": _job(2, generator(payload="text", interval=0, count=100 * size)),
        "hub.yaml": {"dice": {"plugin": "source.random", "flow": "-> *"}, **nodes},
        "workflows/copy.yaml": {
            "modules": {"read": {"module": "input.file", "arguments": {"path": "empty"}}},
            "routingtable": [],
        },
        "triggers.yaml": {"workflows": [{"name": "copy", "sourceTriggers": triggers}]},
    }
    Path("workflows").mkdir()
    Path("empty").touch()
    for name, document in documents.items():
        Path(name).write_text(yaml.safe_dump(document))
    filters = "".join(f"[f{n}]\ntype = filter\ninput = read\nregex = a{n}\n" for n in range(size))
    Path("recipe.ini").write_text(f"[read]\ntype = readfile\ninput = empty\n{filters}")
