"""Flows recipes, through the command."""

import hashlib
import json
import os
import re
from datetime import datetime
from pathlib import Path

import pytest

from endpoint import post
from servers import sql
from support import append, free_port, lines, wait_until, write
from wishbone import load

READ = "[read]\ntype = readfile\ninput = in.txt\n"
PRINT = "[print]\ntype = log\ninput = it\ntext = <{input}>\n"


def recipe(*sections, path="recipe.ini"):
    Path(path).write_text("\n".join(sections))
    return path


def section(name, kind, source="", *keys):
    return "\n".join([f"[{name}]", f"type = {kind}", f"input = {source}", *keys, ""])


def log_to_file(source, text="{input}"):
    return section("out", "log", source, "option = out.txt", f"text = {text}")


def through(cli, text, kind, *keys, status=0):
    """Return what an action sends for these lines, having checked that the converted recipe sends the same."""
    Path("in.txt").write_text(text)
    printed = cli.start(recipe(READ, section("it", kind, "read", *keys), PRINT), status=status).stdout
    Path("converted.yaml").write_text(cli.run("convert", "recipe.ini").stdout)
    assert cli.start("converted.yaml", status=status).stdout == printed
    return re.findall(r"<(.*?)>\n", printed, re.S)


@pytest.mark.parametrize(
    ("text", "action", "sent"),
    [
        ("a\n\nb", ["log", "option = null"], ["a\n", "\n", "b"]),
        (
            "{date}",
            ["log", "option = null", r"text = {{ 7 }} ${HOME} {x}\t{input} 5%"],
            ["{{ 7 }} ${HOME} {x}\t{date} 5%"],
        ),
        ("a", ["log", "option = null", "text = {file_source}"], ["{file_source}"]),
        ("abcde", ["substring", "from = 1", "to = 3"], ["bc"]),
        ("abcde", ["substring", "subtype = cuts", "from = 2"], ["cde"]),
        ("a;b;c", ["substring", "subtype = split", "separator = ;", "item = 2"], ["b"]),
        ("a;b;c", ["substring", "subtype = split", "separator = ;", "item = 0"], ["c"]),
        ("7", ["append_variable_by_time", "00:00 = 9", 'separator = ";"'], ["7;9"]),
        ("7", ["append_variable_by_time", "23:59 = 9"], ["7;9"]),
        ("INFO a\n b\nWARN c\n", ["buffer", "regex_new_buffer = ^(INFO|WARN)"], ["INFO a\n b\n", "WARN c\n"]),
        ("99\n100\n150;200\n", ["check-if", "operation = <", "limit = 100"], ["99", "150"]),
        ("9\n10\n", ["check_if", "operation = %%", "limit = 3", "output = {value} divides"], ["9 divides"]),
        ("é", ["command", "command = echo {input}; echo oops >&2; exit 3"], ["é\noops"]),
        ("a\nb\n", ["count"], ["1", "2"]),
        ("a\nb\n", ["count", "timeout = 300", "partial"], ["2"]),
        ("ERROR a\nerror b\nok\n", ["filter", "regex = ^ERROR"], ["ERROR a\n"]),
        ("ERROR a\nerror b\nok\n", ["filter", "regex = ^ERROR", "ignorecase", "subtype = invert"], ["ok\n"]),
        ("ab\nc\n", ["filter", "regex = a", "regex_file = regexes"], ["ab\n"]),
        ("a\n", ["filter"], []),
        ("a\n", ["hash"], [hashlib.md5(b"a\n").hexdigest()]),
        ("a", ["pass_on_interval", "start_date = 01/11/1976", "weekdays = 0 1 2 3 4 5 6", "day = *"], ["a"]),
        ("a", ["pass_on_interval", "end_date = 28/12/2001"], []),
        ("go", ["adodb", "connstring = sqlite://", "query = SELECT '${HOME}'"], ["${HOME}"]),
        ("go", ["adodb", "connstring = sqlite:///t.db", "query = SELECT *, '1:2' FROM t"], ["1;x;1:2", "2;None;1:2"]),
    ],
)
def test_each_action_sends_what_flows_documents(cli, text, action, sent):
    write("regexes", "b\n\n")
    sql("sqlite:///t.db", "CREATE TABLE t AS SELECT 1, 'x' UNION SELECT 2, NULL")
    assert through(cli, text, *action) == sent


def test_requests_report_any_status_and_a_site_that_is_down(cli, endpoint):
    endpoint.answer = lambda request: (429, '{"a":  1}', {}) if "busy" in request.path else (200, "hé", {})
    up, busy, down = f"url = {endpoint.url}", f"url = {endpoint.url}/busy", f"url = http://127.0.0.1:{free_port()}"
    assert through(cli, "go", "get_url", up) == ["200;OK;hé"]
    assert through(cli, "go", "get_url", busy) == ['429;Too Many Requests;{"a":  1}']
    assert re.fullmatch("0;.+;", *through(cli, "go", "get_url", down, status=1))
    assert through(cli, "go", "check_url_for_200", up) == ["200"]
    assert through(cli, "go", "check_url_for_200", up, "invert") == []
    assert through(cli, "go", "check_url_for_200", down, "invert", status=1) == [""]


def mail_keys(smtp):
    addresses = "from = watch@example.org", "to = a@example.org, b@example.org", "subject = Down: {input}"
    return *addresses, "body = status {input}", "smtp_server = 127.0.0.1", f"smtp_port = {smtp.port}"


def test_a_site_that_is_down_is_mailed_about(cli, smtp):
    cli.background(
        recipe(
            section("tick", "cron", "None", "crontab_schedule = * * * * * *"),
            section("get", "get_url", "tick", f"url = http://127.0.0.1:{free_port()}/"),
            section("status", "substring", "get", "subtype = split", "separator = ;", "item = 1"),
            section("bad", "check_if", "status", "operation = !=", "limit = 200"),
            section("tell", "mail", "bad", *mail_keys(smtp)),
        )
    )
    wait_until(lambda: smtp.mails)
    assert "status 0" in str(smtp.mails[0])


def test_mail_if_response_error(cli, smtp, endpoint):
    keys = f"url = {endpoint.url}", "verbose", *mail_keys(smtp)
    assert through(cli, "go", "mail_if_response_error", *keys) == []
    endpoint.answer = lambda _: 503
    assert through(cli, "go", "mail_if_response_error", *keys) == ["status 503"]
    assert len(smtp.mails) == 2


def test_timers_and_alarms(cli):
    timer, cron = section("t", "timer", "", "delay = 1"), section("c", "cron", "", "crontab_schedule = * * * * * */1")
    past, future = (
        section("a", "alarm", "", "date = 31/01/2020 10:00"),
        section("b", "alarm", "", "date = 01/11/2135 18:25:06"),
    )
    cli.background(recipe(timer, cron, past, future, log_to_file("t, c, a, b", "{date} {input}")))
    wait_until(lambda: {line[11:] for line in lines("out.txt")} == {"TIMER : t", "CRON : c", "ALARM"})
    assert sum("ALARM" in line for line in lines("out.txt")) == 1
    assert abs(datetime.now() - datetime.strptime(lines("out.txt")[0][:10], "%d/%m/%Y")).days <= 1


def test_readfile_waits_for_its_file(cli):
    router = cli.background(recipe(READ, log_to_file("read")))
    os.rename(write("new", "a\n"), "in.txt")
    assert (router.wait(30), lines("out.txt")) == (0, ["a"])


def test_tail_groups_new_lines_and_flushes_the_last_group(cli):
    write("app.log", "INFO old\n")
    tail = section("t", "tail", "app.log", "regex_new_buffer = ^(INFO|ERROR)", "timeout = 600")
    router = cli.background(recipe(tail, log_to_file("t", "[{input}]")))
    append("app.log", "ERROR a\n b\nINFO c\n")
    wait_until(lambda: lines("out.txt"))
    assert (router.stop(), lines("out.txt")) == (0, ["[ERROR a", " b", "]", "[INFO c", "]"])


def test_log_rolls(cli):
    write("in.txt", "123456789\n" * 4)
    cli.start(
        recipe(READ, section("out", "log", "read", "option = out.txt", "rolling", "maxBytes = 10", "backupCount = 2"))
    )
    assert sorted(path.name for path in Path().glob("out.txt*")) == ["out.txt", "out.txt.1", "out.txt.2"]


def watchdog(monitor, *keys):
    os.makedirs("drop", exist_ok=True)
    return section("dog", "watchdog", "drop", f"monitor = {monitor}", "option = Recursive", "timeout = 0.05", *keys)


def test_the_file_event_is_carried_through_other_actions(cli):
    dog = watchdog("any", "patterns = *.*", "ignore_patterns = *.PDF", "ignore_directory")
    text = "{event_type} {file_source} {file_destination} {is_directory}"
    cli.background(recipe(dog, section("sum", "hash", "dog"), log_to_file("sum", text)))
    for name in "b.pdf", "nodot", "a.txt":
        write(f"drop/sub/{name}", "x")
    wait_until(lambda: lines("out.txt"))
    os.rename("drop/sub/a.txt", "drop/c.txt")
    wait_until(lambda: len(lines("out.txt")) == 2)
    assert [line.replace(f"{os.getcwd()}/", "") for line in lines("out.txt")] == [
        "created drop/sub/a.txt drop/sub/a.txt False",
        "moved drop/sub/a.txt drop/c.txt False",
    ]


@pytest.mark.parametrize("token", ["{file_source}", '"{file_source}"', "'{file_source}'"])
def test_a_file_name_runs_nothing(cli, token):
    os.mkdir("copies")
    cli.background(recipe(watchdog("create"), section("copy", "command", "dog", f"command = cp {token} copies")))
    names = {"a; touch x", "$(touch x)", "`touch x`", "'; touch x; '", '"; touch x; "'}
    for name in names:
        write(f"drop/{name}", "")
    wait_until(lambda: set(os.listdir("copies")) == names)
    assert not os.path.exists("x")


def test_new_files_are_counted_by_the_interval(cli):
    count, many = (
        section("n", "count", "dog", "timeout = 1"),
        section("many", "check_if", "n", "operation = >", "limit = 2"),
    )
    cli.background(recipe(watchdog("create", "patterns = *.*"), count, many, log_to_file("many", "{input} files")))
    for name in "abc":
        write(f"drop/{name}.txt", "")
    assert wait_until(lambda: lines("out.txt"))[0] == "3 files"


def test_webserver_serves_the_latest_of_each_sender(cli):
    write("in.txt", "a\nb")
    port = free_port()
    server = section("web", "webserver", "read, n", "hostname = 127.0.0.1", f"hostport = {port}")
    cli.background(recipe(READ, section("n", "count", "read"), server), "-i", 250)
    wait_until(lambda: json.loads(post(port, method="GET").text) == {"read": "b", "n": "2", "sleep_interval": "0.25"})


def test_recipes_hear_each_other_and_the_later_section_wins(cli):
    write("in.txt", "a")
    first = recipe("[configuration]\nport = 1", READ, section("p", "log", "read", "text = old"), path="one.txt")
    second = recipe("[DEFAULT]\nword = new", section("p", "log", "read", "TEXT = %(word)s {input}"), path="two.txt")
    assert cli.start(first, "--config", second).stdout == "new a\n"


def test_restart_reloads_and_keeps_the_old_recipe_over_a_wrong_one(cli):
    def saying(word, kind="timer"):
        own = section("dog", "watchdog", "drop", "monitor = create", "option = flat", "timeout = 0.05")
        return recipe(own, section("r", "restart", "dog"), section("t", kind, "", "delay = 1"), log_to_file("t", word))

    os.mkdir("drop")
    router = cli.background(saying("old"))
    saying("wrong", "timre")
    write("drop/1", "")
    router.wait_for_log("did you mean 'timer'")
    wait_until(lambda: "old" in lines("out.txt"))
    saying("new")
    write("drop/2", "")
    wait_until(lambda: "new" in lines("out.txt"))
    assert (router.stop(), router.log.count("Reloaded")) == (0, 1)


CUSTOM = """
    from flows.Actions.Action import Action

    class MirrorAction(Action):
        type = "mirror"

        def on_init(self):
            super().on_init()
            self.cycled = False
            self.host = "db.example.org"

        def on_cycle(self):
            if not self.cycled:
                self.cycled = True
                self.send_message("cycle")

        def on_input_received(self, action_input=None):
            super().on_input_received(action_input)
            self.send_message(f"{self.configuration['Mark']}{1 // int(action_input.message)} {action_input.sender}")

        def on_stop(self):
            self.send_message(f"{self.name} stops")
"""


def test_a_custom_action_runs_unchanged_and_no_other_file_is_run(cli):
    write("Actions/MirrorAction.py", CUSTOM)
    write("Actions/OtherAction.py", "open('x', 'w')")
    write("in.txt", "0\n1\n")
    router = cli.background(recipe(READ, section("m", "mirror", "read", "mark = >"), log_to_file("m")), "-i", 20)
    wait_until(lambda: sorted(lines("out.txt")) == [">1 read", "cycle"])
    assert (router.stop(), lines("out.txt")[2:]) == (1, ["m stops"])
    assert "failed 1" in router.log
    assert not os.path.exists("x")


def test_bad_input_fails_at_that_action_alone(cli):
    write("in.txt", "x\n1\n")
    check = section("it", "check_if", "read", "operation = <", "limit = 5")
    assert cli.start(recipe(READ, check, PRINT, log_to_file("read")), status=1).stdout == "<1>\n"
    assert lines("out.txt") == ["x", "1"]


def test_mistakes_are_given_together_in_the_recipes_words(cli):
    one = recipe(section("t", "timer", "", "delay = soon"), section("p", "log", "tt"), path="one.ini")
    two = recipe(section("f", "filter", "t", "regexes_file = gone"), section("m", "mial"), path="two.ini")
    said = cli.run("check", "--config", one, "--config", two, status=2).stderr
    for expected in (
        "one.ini:4: [t] delay must be a whole number, not 'soon'",
        "one.ini:8: [p] listens to an unknown action 'tt'",
        "two.ini:7: [m] unknown type 'mial'; did you mean 'mail'?",
    ):
        assert expected in said
    assert re.search(r"two.ini:\d: .*gone", said)


def test_a_recipe_saved_on_windows(cli):
    write("in.txt", "a")
    Path("r.ini").write_text("\ufeff# mine\n" + READ + section("p", "log", "read"), newline="\r\n")
    assert cli.start("r.ini").stdout == "a\n"


def test_a_comment_after_the_first_header(cli):
    write("in.txt", "a")
    assert cli.start(recipe(READ.replace("]", "] ; mine"), section("p", "log", "read"))).stdout == "a\n"


def test_converted_routes_read_along_the_flow(cli):
    converted = cli.run("convert", recipe(READ, section("it", "hash", "read"), PRINT)).stdout
    assert re.findall(r"- (\w+)\.outbox", converted) == ["read", "it", "print_text"]


def test_the_options_of_flows(cli):
    write("in.txt", "marker")
    path = recipe(READ, log_to_file("read"))
    assert "takes 'marker'" in cli.start(path, "-t", "-m", 1).stderr
    assert "takes" not in cli.start(path, "--VERBOSE", "--INTERVAL", 0).stderr
    assert "read.outbox" in cli.start(path, "-s", 5).stderr
    assert cli.run("start", "-V").stdout == cli.run("--version").stdout


def test_an_ado_string_for_sql_server_becomes_a_url():
    string = "connstring = Provider=SQLNCLI11;Server=db,1444; Database = shop ;Uid='app' ;Pwd=p@ss;"
    blueprint = load(recipe(READ, section("q", "adodb", "read", string, "query = SELECT 1")))
    assert blueprint.modules["q"].arguments["url"] == "mssql+pymssql://app:p%40ss@db:1444/shop"
