"""File triggers, through the command."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import ROOT, WISHBONE, Running, bootstrap, json_lines, lines, module, wait_until, write

STATE = "--state-dir", "state"
AS_PRINTED = r"""
    ---
    workflows:
      - name: Copy Rows
      - sourceTriggers:
        - source: rows
          Location: C:\Studio\Drop
          filenamePattern: Rows V\d+\.csv
          appendExtension: .tmp.#
          replaceSource: true
"""


def workflow(name, command="cat >> out.txt"):
    modules = {"rows": module("input.file", path="drop/Rows V1.csv"), "out": module("output.command", command=command)}
    bootstrap(modules, path=f"workflows/{name}.yaml")


@pytest.fixture(autouse=True)
def studio():
    os.mkdir("drop")
    write("filedatastores.properties", "c\\:/studio=.\nMy\\u0020Store=c\\:/Studio/drop; flatten=true\n")
    workflow("Copy Rows")


@pytest.fixture
def serve(cli):
    def start():
        command = [WISHBONE, "triggers", "serve", "--workflows", "workflows", "--settle", "0.05", *STATE]
        return cli.adopt(Running(command, "server.err", stdout=subprocess.DEVNULL))

    return start


def load(cli, text=AS_PRINTED, status=0):
    return cli.run("triggers", "load", write("triggers.yaml", text), "--workflows", "workflows", *STATE, status=status)


def nested(**patterns):
    sources = {
        name: [
            {"source": "rows", "location": "my store", "filenamePattern": one, "replaceSource": True} for one in some
        ]
        for name, some in patterns.items()
    }
    return json.dumps({"workflows": [{"name": name, "sourceTriggers": some} for name, some in sources.items()]})


def printed(cli, command):
    return [json.loads(line) for line in cli.run("triggers", command, "--json", *STATE).stdout.splitlines()]


def runs(count):
    wait_until(lambda: len(lines("state/runs.jsonl")) >= count)
    return json_lines("state/runs.jsonl")


def test_a_matching_file_replaces_the_source_and_the_run_can_be_routed(cli, serve):
    load(cli)
    server = serve()
    report = {"runs": module("input.runs", state_dir="state"), "out": module("output.file", "json", path="news")}
    cli.background(bootstrap(report))
    write("drop/Rows V2.csv.part", "no\n")
    write("drop/Rows V2.csv", "two\n")
    [news] = wait_until(lambda: json_lines("news"))
    assert (server.stop(), lines("out.txt")) == (0, ["two"])
    assert (news["workflow"], news["ok"], news["file"]) == ("Copy Rows", True, os.path.abspath("drop/Rows V2.csv"))
    assert [entry["kind"] for entry in printed(cli, "history")] == ["load", "run"]


def test_without_replace_source_the_workflow_reads_its_own(cli, serve):
    write("drop/Rows V1.csv", "own\n")
    load(cli, AS_PRINTED.replace("true", "false"))
    serve()
    write("drop/Rows V2.csv", "two\n")
    runs(1)
    assert lines("out.txt") == ["own"]


def test_an_overwritten_source_is_backed_up(cli, serve):
    write("drop/Rows V1.csv", "first\n")
    load(cli)
    serve()
    for count, text in enumerate(["second\n", "third\n"], 1):
        write("drop/Rows V1.csv", text)
        runs(count)
    assert lines("out.txt") == ["second", "third"]
    assert {path.name: path.read_text() for path in Path("state/backups").iterdir()} == {
        "Rows V1.csv.tmp.1": "first\n",
        "Rows V1.csv.tmp.2": "second\n",
    }


def test_any_source_starts_it_runs_never_overlap_and_a_failure_harms_no_other(cli, serve):
    workflow("Alone", "mkdir busy && sleep 0.3 && cat >> out.txt && rmdir busy")
    workflow("Broken", "exit 3")
    load(cli, nested(Alone=[r"a.*", r"b_20[0-9]{6}.csv"], Broken=[r"a\[1\]"]))
    serve()
    for name in "a[1]", "a{{ 2 }}", "b_20270102.csv":
        write(f"drop/{name}", f"{name}\n")
    assert sorted((run["workflow"], run["ok"]) for run in runs(4)) == [("Alone", True)] * 3 + [("Broken", False)]
    assert sorted(lines("out.txt")) == ["a[1]", "a{{ 2 }}", "b_20270102.csv"]


def test_a_file_that_two_triggers_match_starts_one_run(cli, serve):
    workflow("Once")
    load(cli, nested(Once=["a.*", ".*csv"]))
    server = serve()
    for count, name in enumerate(["a.csv", "b.csv", "a.txt"], 1):
        write(f"drop/{name}", f"{name}\n")
        runs(count)
    assert (server.stop(), lines("out.txt")) == (0, ["a.csv", "b.csv", "a.txt"])


def test_a_load_replaces_the_set_on_a_running_server(cli, serve):
    workflow("Other", "cat >> other.txt")
    server = serve()
    load(cli)
    wait_until(lambda: server.log.count("Reloaded") == 1)
    load(cli, nested(Other=["Rows.*"]))
    wait_until(lambda: server.log.count("Reloaded") == 2)
    write("drop/Rows V2.csv", "two\n")
    assert [run["workflow"] for run in runs(1)] == ["Other"]
    load(cli, "---\nworkflows:\n")
    assert (printed(cli, "list"), server.stop(), lines("out.txt")) == ([], 0, [])


def test_files_that_came_meanwhile_and_runs_cut_short_are_run(cli, serve):
    workflow("Slow", "cat >> out.txt; until [ -e go ]; do sleep 0.02; done")
    load(cli, nested(Slow=[".*"]))
    server = serve()
    write("drop/a", "a\n")
    wait_until(lambda: lines("out.txt"))
    server.crash()
    write("drop/b", "b\n")
    server = serve()
    write("go", "")
    assert [os.path.basename(run["file"]) for run in runs(2)] == ["a", "b"]
    assert server.stop() == 0
    serve()
    write("drop/c", "c\n")
    assert [os.path.basename(run["file"]) for run in runs(3)] == ["a", "b", "c"]


def test_all_five_checks_are_reported_together_and_the_old_set_stays(cli):
    load(cli)
    wrong = """
        workflows:
          - name: copy rows
          - name: Copy Rows
          - sourceTriggers:
            - source: rosw
              location: c:\\studio\\nowhere
              filenamePattern: a(
              replacesource: true
    """
    said = load(cli, wrong, status=2).stderr.splitlines()
    causes = {
        2: "unknown workflow",
        5: "unknown source",
        6: "neither a data store",
        7: "not a regular",
        8: "unknown keyword",
    }
    for line, (number, cause) in zip(said, causes.items(), strict=True):
        assert line.startswith(f"triggers.yaml:{number}: ")
        assert cause in line
    assert [trigger["location"] for trigger in printed(cli, "list")] == [os.path.abspath("drop")]
    assert [entry["ok"] for entry in printed(cli, "history")] == [True, False]


@pytest.mark.parametrize(("text", "other", "line"), [(".tmp.#", ".001", 8), (r"Rows V\d+\.csv", "[a-z]", 7)])
def test_text_that_yaml_reads_as_something_else_is_refused(cli, text, other, line):
    said = load(cli, AS_PRINTED.replace(text, other), status=2).stderr
    assert said.startswith(f"triggers.yaml:{line}: ")
    assert "put quotes around it" in said


def test_a_load_that_cannot_read_the_data_stores_is_in_the_history(cli):
    Path("filedatastores.properties").write_bytes(b"caf\xe9=.")
    assert "filedatastores.properties: the file is not UTF-8" in load(cli, status=2).stderr
    assert [entry["ok"] for entry in printed(cli, "history")] == [False]


def test_a_stored_set_of_format_1_opens(cli):
    shutil.copytree(ROOT / "tests/stores/triggers-1", "state")
    assert (
        cli.run("triggers", "list", *STATE).stdout
        == "Copy: rows <- a.* in /srv/drop replaceSource appendExtension=.#\n"
    )
    assert [entry["kind"] for entry in printed(cli, "history")] == ["load", "run"]
