import json
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlsplit

import pytest

from servers import sql
from support import Sink, bootstrap, free_port, json_lines, lines, module, router_of, unique_name, wait_until, write
from wishbone import ConfigError
from wishbone.testing import Harness


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request):
    return "sqlite:///test.db" if request.param == "sqlite" else request.getfixturevalue("postgresql").url


@pytest.fixture
def table():
    return unique_name().replace("-", "_")


def handled(name, arguments, *payloads):
    with Harness(name, arguments) as step:
        step.send(*payloads)
        wait_until(lambda: len(step.events("_success") + step.events("_failed")) == len(payloads))
        return step


def test_a_row_that_breaks_a_constraint_fails_alone(url, table):
    sql(url, f"CREATE TABLE {table} (id INTEGER, name TEXT NOT NULL)")
    text = "'); DROP TABLE x; -- %s :a"
    rows = [
        {"id": 1, "name": text},
        {"id": 2, "name": None},
        {"name": "c"},
        {"id": 4, "nme": "d"},
        {"id": 10**30, "name": "e"},
        "text",
    ]
    output = handled("output.sql", {"url": url, "table": table}, *rows)
    assert sql(url, f"SELECT * FROM {table}") == [(1, text), (None, "c")]
    assert output.data("_failed") == [rows[1], *rows[3:]]
    assert "did you mean 'name'" in output.events("_failed")[1].errors["module"][2]


@pytest.mark.parametrize(("on_conflict", "name"), [("ignore", "a"), ("update", "c")])
def test_a_key_ignores_or_updates(url, table, on_conflict, name):
    setup = [f"CREATE TABLE IF NOT EXISTS {table} (id INTEGER PRIMARY KEY, name TEXT)"]
    arguments = {
        "url": url,
        "table": table,
        "setup": setup,
        "key": "id",
        "on_conflict": on_conflict,
        "columns": {"id": 1, "name": "{{ data }}"},
    }
    handled("output.sql", arguments, "a", "b", "c")
    assert sql(url, f"SELECT * FROM {table}") == [(1, name)]


def test_text_becomes_dates_and_numbers_and_structures_json(postgresql, table):
    sql(postgresql.url, f"CREATE TABLE {table} (n integer, day date, doc jsonb, note text)")
    rows = [{"n": "5", "day": "2027-01-02", "doc": doc, "note": [1]} for doc in ({"a": 1}, "word")]
    handled("output.sql", {"url": postgresql.url, "table": f"public.{table}"}, *rows)
    assert sql(postgresql.url, f"SELECT n, CAST(day AS text), doc, note FROM {table}") == [
        (5, "2027-01-02", doc, "[1]") for doc in ({"a": 1}, "word")
    ]


def test_a_missing_table_fails_events_with_its_name(url):
    assert (
        "no table absent"
        in handled("output.sql", {"url": url, "table": "absent"}, {"a": 1}).events("_failed")[0].errors["module"][2]
    )


@pytest.mark.parametrize(
    ("rows", "expected"),
    [("all", [[{"n": 1}, {"n": 2}], []]), ("first", [{"n": 1}, None]), ("each", [{"n": 1}, {"n": 2}])],
)
def test_a_query_for_each_event(url, table, rows, expected):
    sql(url, f"CREATE TABLE {table} (name TEXT, n INTEGER)", f"INSERT INTO {table} VALUES ('a', 1), ('a', 2)")
    arguments = {
        "url": url,
        "query": f"SELECT n FROM {table} WHERE name = :name ORDER BY n",
        "parameters": {"name": "{{ data }}"},
        "rows": rows,
    }
    assert handled("process.sql", arguments, "a", "' OR ''='").data() == expected


def test_a_statement_that_is_refused_fails_alone_and_the_others_run_once(url, table):
    sql(url, f"CREATE TABLE {table} (n INTEGER CHECK (n > 0))")
    arguments = {"url": url, "query": f"INSERT INTO {table} VALUES (:n)", "parameters": {"n": "{{ data.n }}"}}
    step = handled("process.sql", arguments, *({"n": n} for n in (0, 1, 2, 0, 0, 3)), {})
    assert step.data() == [{"n": n} for (n,) in sql(url, f"SELECT n FROM {table}")] == [{"n": 1}, {"n": 2}, {"n": 3}]


@pytest.mark.parametrize(
    ("query", "message"), [("SELECT '{{ data }}'", "cannot be a template"), ("SELECT :name", "parameters does not")]
)
def test_only_bound_parameters(query, message):
    with pytest.raises(ConfigError, match=message):
        Harness("process.sql", {"url": "sqlite://", "query": query})


def test_polling_reads_each_row_once_with_ties_and_across_a_restart(url, table):
    sql(url, f"CREATE TABLE {table} (ts TIMESTAMP, id INTEGER)")
    poll = module(
        "input.sql", url=url, query=f"SELECT * FROM {table} -- all", cursor=["ts", "id"], interval=0.02, batch_size=2
    )
    for stages in [[1, 2, 3], [4]], [[5], [6]]:
        with router_of({"in": poll, "sink": Sink}, state_dir="state") as router:
            sink = router.modules["sink"]
            for ids in stages:
                sql(url, f"INSERT INTO {table} VALUES " + ", ".join(f"('2027-01-02 09:00:00', {n})" for n in ids))
                wait_until(lambda sink=sink, ids=ids: ids[-1] in [row["id"] for row in sink.data])
        assert [row["id"] for row in sink.data] == [n for ids in stages for n in ids]


def test_a_cursor_that_is_not_unique_is_refused():
    query = "SELECT 1 AS ts UNION ALL SELECT 1"
    with Harness("input.sql", {"url": "sqlite://", "query": query, "cursor": "ts", "batch_size": 1}) as poll:
        assert "add a unique column" in wait_until(lambda: poll.events("_failed"))[0].errors["module"][2]


def test_a_query_without_a_schedule_is_a_job(cli, url):
    config = bootstrap(
        {"in": module("input.sql", url=url, query="SELECT 1 AS n;"), "out": module("output.file", path="out")}
    )
    cli.start(config)
    assert json_lines("out") == [{"n": 1}]


def test_nothing_is_lost_when_the_database_stops_mid_stream(cli, postgresql, table):
    sql(postgresql.url, f"CREATE TABLE {table} (id integer PRIMARY KEY)")
    output = module("output.sql", url=postgresql.url, table=table, key="id")
    router = cli.background(
        bootstrap({"in": module("input.stdin", "json"), "out": output}), stdin=subprocess.PIPE, bufsize=0
    )
    router.stdin.write("".join(f'{{"id": {n}}}\n' for n in range(20_000)).encode())
    wait_until(lambda: sql(postgresql.url, f"SELECT 1 FROM {table} LIMIT 1"))
    postgresql.stop()
    router.stdin.write(b'{"id": -1}\n')
    router.wait_for_log("Will try again")
    postgresql.start()
    router.stdin.close()
    assert router.wait(60) == 0
    assert sql(postgresql.url, f"SELECT count(*) FROM {table}") == [(20_001,)]
    assert "s3cret" not in router.log


def ticking_beside(cli, step):
    modules = {"in": module("input.generator", payload={"a": 1}, count=1), "step": step}
    modules |= {"ticks": module("input.generator", interval=0.01), "out": module("output.file", path="ticks")}
    return cli.background(
        bootstrap(modules, ["in.outbox -> step.inbox", "ticks.outbox -> out.inbox"]), "--drain-timeout", 0.1
    )


def test_a_slow_query_stalls_no_other_route_and_no_stop(cli, postgresql):
    router = ticking_beside(cli, module("process.sql", url=postgresql.url, query="SELECT pg_sleep(60)", timeout=100))
    wait_until(lambda: sql(postgresql.url, "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
    before = len(lines("ticks"))
    wait_until(lambda: len(lines("ticks")) > before + 10)
    assert router.stop() == 1
    assert "1 are in the journal" in router.log


def test_a_locked_sqlite_file_stalls_no_other_route_and_times_out(cli):
    with closing(sqlite3.connect("test.db")) as lock:
        lock.executescript("CREATE TABLE t (a); BEGIN EXCLUSIVE")
        router = ticking_beside(cli, module("output.sql", url="sqlite:///test.db", table="t", timeout=1))
        router.wait_for_log("database is locked")
        assert len(lines("ticks")) > 10
    wait_until(lambda: sql("sqlite:///test.db", "SELECT * FROM t") == [(1,)])


def add_user(postgresql, name, password):
    """The server trusts all other users, whatever their password."""
    rules = postgresql.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all {name} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    [(loaded,)] = sql(postgresql.url, "SELECT pg_conf_load_time()")
    sql(postgresql.url, f"CREATE USER {name} SUPERUSER PASSWORD '{password}'", "SELECT pg_reload_conf()")
    wait_until(lambda: sql(postgresql.url, "SELECT pg_conf_load_time()") != [(loaded,)])


@pytest.mark.parametrize("password", ["p@ss/w:rd%40 #?", "007", 12345])
def test_the_parts_of_a_connection_complete_and_override_the_url(postgresql, table, password):
    add_user(postgresql, table, password)
    sql(postgresql.url, f"CREATE TABLE {table} (who text)")
    server = urlsplit(postgresql.url)
    parts = {"user": table, "password": password, "host": server.hostname, "port": str(server.port)}
    for url, dbname in ("postgresql://", server.path[1:]), (f"postgresql://other:wrong@{server.path}", None):
        handled("output.sql", {"url": url, "table": table, "connection": parts | {"dbname": dbname}}, {"who": "me"})
    assert sql(postgresql.url, f"SELECT * FROM {table}") == [("me",), ("me",)]


def test_the_password_of_a_connection_is_not_logged(cli, postgresql, table):
    add_user(postgresql, table, "right")
    output = module("output.sql", url=postgresql.url, table=table, connection={"user": table, "password": "wr@ng-word"})
    router = cli.background(bootstrap({"in": module("input.generator", payload={"a": 1}, count=1), "out": output}))
    router.wait_for_log("password authentication failed")
    assert "ng-word" not in router.log


@pytest.mark.parametrize("has_schema", [False, True])
def test_a_table_in_quotes_is_one_name(url, table, has_schema):
    name = ("main." if url.startswith("sqlite") else "public.") * has_schema + f'"My.""{table}"'
    handled("output.sql", {"url": url, "table": name, "setup": [f"CREATE TABLE {name} (n INTEGER)"]}, {"n": 1})
    assert sql(url, f"SELECT * FROM {name}") == [(1,)]


def test_a_table_with_a_stray_quote_is_refused():
    with pytest.raises(ConfigError, match="for a quote"):
        Harness("output.sql", {"url": "sqlite://", "table": '"events'})


def test_a_json_column_holds_any_json_value(postgresql, table):
    setup = [f'CREATE TABLE IF NOT EXISTS "{table}" ("timestamp" TIMESTAMP, "name" VARCHAR, "value" JSON)']
    moment, values = datetime(2027, 1, 2, 9, 30), ["hello", "5", "", 5, 1.5, True, [1, "a"], [], {"a": None}, None]
    rows = [{"timestamp": moment, "name": "n", "value": value} for value in values]
    handled("output.sql", {"url": postgresql.url, "table": f'"{table}"', "setup": setup}, *rows)
    assert sql(postgresql.url, f"SELECT timestamp, name, CAST(value AS text) FROM {table}") == [
        (moment, "n", json.dumps(value, separators=(",", ":"))) for value in values
    ]


@pytest.mark.parametrize(
    ("kind", "values", "stored"),
    [
        ("text[]", [["a,b", None, 1, True], [], "{c}", None], [["a,b", None, "1", "true"], [], ["c"], None]),
        ("float8[]", [[1, 1.5], [[1], [2]]], [[1, 1.5], [[1], [2]]]),
        ("jsonb[]", [["a", {"b": 1}, [2]]], [["a", {"b": 1}, [2]]]),
        ("timestamptz[]", [[0]], [[datetime(1970, 1, 1, tzinfo=UTC)]]),
        ("timestamptz", [60, 60.0, "1970-01-01T00:01Z"], [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)] * 3),
        ("timestamp", [0.5, None], [datetime(1970, 1, 1, 0, 0, 0, 500_000), None]),
    ],
)
def test_values_take_the_type_of_their_column(postgresql, table, kind, values, stored):
    setup = [f"CREATE TABLE {table} (v {kind})", "SET timezone = 'Asia/Tokyo'"]
    handled("output.sql", {"url": postgresql.url, "table": table, "setup": setup}, *({"v": one} for one in values))
    assert [one for (one,) in sql(postgresql.url, f"SELECT v FROM {table}")] == stored


def test_a_number_that_is_no_time_fails_alone(postgresql, table):
    sql(postgresql.url, f"CREATE TABLE {table} (v timestamptz)")
    output = handled("output.sql", {"url": postgresql.url, "table": table}, {"v": 1e18}, {"v": 1})
    assert output.data("_success") == [{"v": 1}]
    assert "epoch seconds" in output.events("_failed")[0].errors["module"][2]


@pytest.mark.parametrize(("both_days", "day"), [(False, "2027-01-22"), (True, "2027-08-13")])
def test_a_schedule_may_need_both_days(both_days, day):
    arguments = {"url": "sqlite://", "query": "SELECT 1", "cron": "0 0 13 * 5", "timezone": "UTC"}
    with Harness("input.sql", arguments | {"both_days": both_days}) as poll:
        poll.advance(datetime.fromisoformat(f"{day}T00:00Z").timestamp() - poll.clock.time() - 1)
        assert not poll.data()
        poll.advance(1)
        wait_until(poll.data)


def logged(step, text):
    return any(text in record["message"] for record in step.data("_logs"))


def test_a_sqlite_statement_that_times_out_is_stopped_and_leaves_nothing():
    url = "sqlite:///test.db"
    sql(url, "CREATE TABLE t (n)", "CREATE TABLE size AS SELECT 1e15 AS n")
    query = """WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < (SELECT n FROM size))
        INSERT INTO t SELECT count(*) FROM c"""
    with Harness("process.sql", {"url": url, "query": query, "timeout": 0.2}) as step:
        step.send("a")
        wait_until(lambda: logged(step, "no answer in time"))
        sql(url, "UPDATE size SET n = 3")
        wait_until(lambda: step.advance(1) or step.data())
    assert sql(url, "SELECT * FROM t") == [(3,)]


def test_a_transaction_that_ends_after_its_timeout_is_rolled_back(postgresql, table):
    # The server's own limit is off, so the statement outlasts our patience and then succeeds.
    setup = ["SET statement_timeout = 0", f"SET application_name = {table}"]
    sql(postgresql.url, f"CREATE TABLE {table} (n integer)")
    query = f"INSERT INTO {table} SELECT 1 FROM pg_sleep(3)"
    with Harness("process.sql", {"url": postgresql.url, "query": query, "setup": setup, "timeout": 0.2}) as step:
        step.send("a")
        wait_until(lambda: logged(step, "no answer in time"))
        wait_until(
            lambda: not sql(postgresql.url, f"SELECT 1 FROM pg_stat_activity WHERE application_name = '{table}'")
        )
        assert sql(postgresql.url, f"SELECT * FROM {table}") == []
        sql(postgresql.url, f"DROP TABLE {table}")
        wait_until(lambda: step.advance(1) or step.events("_failed"))


def read(url, query, **arguments):
    with router_of({"in": module("input.sql", url=url, query=query, **arguments), "sink": Sink}) as router:
        wait_until(lambda: router.modules["sink"].data)
        assert router.wait().finished
    return router.modules["sink"].data


@pytest.mark.parametrize("kind", ["real", "float8"])
def test_a_cursor_of_floats_reads_each_row_once(postgresql, kind):
    query = f"SELECT CAST(r AS {kind}), id FROM (VALUES (0.1, 1), (0.2, 2), (0.7, 3), (0.7, 4), (0.9, 5)) AS v (r, id)"
    assert [row["id"] for row in read(postgresql.url, query, cursor=["r", "id"], batch_size=1)] == [1, 2, 3, 4, 5]


def test_a_cursor_that_does_not_advance_is_refused(postgresql):
    # A year is 365 days to the driver, and 360 to the server.
    query = "SELECT interval '-1 year' AS age UNION ALL SELECT interval '1 day'"
    with Harness("input.sql", {"url": postgresql.url, "query": query, "cursor": "age", "batch_size": 1}) as poll:
        assert "came again" in wait_until(lambda: poll.events("_failed"))[0].errors["module"][2]
        assert len(poll.data()) == 1


def test_another_query_starts_over(cli):
    url = "sqlite:///test.db"
    sql(url, "CREATE TABLE a (id)", "INSERT INTO a VALUES (10), (20)")
    sql(url, "CREATE TABLE b (id)", "INSERT INTO b VALUES (1), (2), (30)")
    for name, added, last, warns in ("a", None, 20, False), ("b", None, 30, True), ("b", 40, 40, False):
        if added:
            sql(url, f"INSERT INTO b VALUES ({added})")
        poll = module("input.sql", url=url, query=f"SELECT * FROM {name}", cursor="id", interval="1d")
        router = cli.background(bootstrap({"in": poll, "out": module("output.file", path="out")}))
        wait_until(lambda last=last: {"id": last} in json_lines("out"))
        assert router.stop() == 0
        assert ("query has changed" in router.log) == warns
    assert [row["id"] for row in json_lines("out")] == [10, 20, 1, 2, 30, 40]


def test_a_job_with_a_cursor_reads_only_new_rows_while_its_files_are_read_again(cli):
    url = "sqlite:///test.db"
    sql(url, "CREATE TABLE t (id)")
    modules = {
        "rows": module("input.sql", url=url, query="SELECT * FROM t", cursor="id"),
        "file": module("input.file", path=write("in", "line\n")),
        "copy": module("output.file", path="copy"),
    }
    for number, options in (1, []), (2, []), (3, ["--from-start"]):
        sql(url, f"INSERT INTO t VALUES ({number})")
        modules["out"] = module("output.file", path=f"out{number}")
        config = bootstrap(modules, ["rows.outbox -> out.inbox", "file.outbox -> copy.inbox"])
        assert "cut short" not in cli.start(config, *options).stderr
    assert [[row["id"] for row in json_lines(f"out{number}")] for number in (1, 2, 3)] == [[1], [2], [1, 2, 3]]
    assert lines("copy") == ["line"] * 3


@pytest.mark.parametrize("password", ["p@ssw0rd", "p@x/ssw0rd", "p@x:ssw0rd", "p@x?ssw0rd"])
def test_a_password_with_an_at_sign_is_refused_and_not_shown(cli, password):
    poll = module("input.sql", url=f"postgresql://u:{password}@127.0.0.1:{free_port()}/db", query="SELECT 1")
    result = cli.start(bootstrap({"in": poll, "out": module("output.null")}), status=2)
    assert "percent-encode the password" in result.stderr
    assert "ssw0rd" not in result.stderr + result.stdout


def test_values_of_unknown_types_become_text(postgresql):
    query = "SELECT inet '10.0.0.1' AS ip, ARRAY[cidr '10.0.0.0/8'] AS nets, 1 AS n UNION SELECT '10.0.0.2', NULL, 2"
    rows = [{"ip": "10.0.0.1", "nets": ["10.0.0.0/8"], "n": 1}, {"ip": "10.0.0.2", "nets": None, "n": 2}]
    assert read(postgresql.url, query, cursor="ip", batch_size=1) == rows
    assert handled("process.sql", {"url": postgresql.url, "query": f"{query} ORDER BY n"}, "a").data() == [rows]


def test_a_read_only_database_is_waited_for(cli, postgresql, table):
    sql(postgresql.url, f"CREATE TABLE {table} (a integer)", f"CREATE TABLE {table}_mode AS SELECT 'on' AS mode")
    setup = [f"SELECT set_config('default_transaction_read_only', mode, false) FROM {table}_mode"]
    output = module("output.sql", url=postgresql.url, table=table, setup=setup)
    rows = module("input.generator", payload={"a": 1}, interval=0, count=500)
    router = cli.background(bootstrap({"in": rows, "out": output}))
    router.wait_for_log("Will try again")
    sql(postgresql.url, f"UPDATE {table}_mode SET mode = 'off'")
    assert router.wait(60) == 0
    assert sql(postgresql.url, f"SELECT count(*) FROM {table}") == [(500,)]
    assert "error ignored" not in router.log


def test_columns_with_the_same_name_are_numbered(url):
    query = "SELECT * FROM (SELECT 0 AS n, 1 AS id) a, (SELECT 2 AS id) b, (SELECT 3 AS id, 4 AS id_3) c"
    rows = [{"n": 0, "id": 1, "id_2": 2, "id_4": 3, "id_3": 4}]
    assert read(url, query) == read(url, query, cursor="n") == rows
    assert handled("process.sql", {"url": url, "query": query}, "a").data() == [rows]


def test_a_cursor_in_the_wrong_case_is_named():
    with Harness("input.sql", {"url": "sqlite://", "query": "SELECT 1 AS id", "cursor": "ID"}) as poll:
        assert "unknown column 'ID'" in wait_until(lambda: poll.events("_failed"))[0].errors["module"][2]
