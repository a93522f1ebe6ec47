"""Each file in bootstrap/ does what its comment says."""

import hmac
import json
import os
import subprocess

from endpoint import post
from servers import sql
from support import ROOT, append, json_lines, wait_until, write


def start(cli, name, **variables):
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    return cli.background(str(ROOT / "bootstrap" / name), env=environment, stdout=subprocess.PIPE)


def test_every_example_has_a_test():
    names = {path.name.partition(".")[0] for path in ROOT.glob("bootstrap/**/*.yaml")}
    assert {f"test_{name.replace('-', '_')}" for name in names} <= globals().keys()


def test_hello(cli):
    assert cli.start(ROOT / "bootstrap/hello.yaml").stdout.count("Hello at ") == 3


def test_demo(cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert sorted(cli.start("bootstrap/demo/demo.yaml").stdout.splitlines()) == [
        "09:00:15  /checkout answered 502",
        "09:00:21  198.51.100.7 keeps failing to log in",
        "09:00:27  /search answered 500",
    ]


def test_webhook_to_alert(cli, endpoint):
    router = start(cli, "webhook-to-alert.yaml", PORT=0, WEBHOOK_SECRET="shared", CHAT_URL=endpoint.url)
    for build, conclusion in (1, "success"), (2, "failure"), (2, "failure"):
        body = json.dumps({"repository": "shop", "build": build, "conclusion": conclusion}).encode()
        signature = {"X-Hub-Signature-256": "sha256=" + hmac.new(b"shared", body, "sha256").hexdigest()}
        assert post(router.port, body, "/builds", signature).status == 200
    assert router.stop() == 0
    assert endpoint.bodies == ['{"text":"Build 2 of shop failed."}']


def test_log_watch(cli):
    write("app.log", "1970-01-01T00:00:01Z ERROR boom\n  at f\n  at g\n")
    router = start(cli, "log-watch.yaml", LOG="app.log")
    for address, times in ("203.0.113.1", 9), ("203.0.113.2", 12):
        append("app.log", f"2027-01-02T09:00:00Z WARN login failed for root from {address}\n" * times)
    assert router.stdout.readline() == b"203.0.113.2 is guessing passwords\n"
    assert (router.stop(), router.stdout.read()) == (0, b"")
    assert json_lines("errors.jsonl") == [{"time": 1, "level": "ERROR", "message": "boom\n  at f\n  at g"}]


def test_dead_mans_switch(cli, smtp):
    router = start(cli, "dead-mans-switch.yaml", PORT=0, SILENCE=0.2, SMTP_PORT=smtp.port, SMTP_SECURITY="none")
    wait_until(lambda: smtp.mails)
    post(router.port, path="/?job=backup", method="GET")
    wait_until(lambda: len(smtp.mails) > 1)
    assert [mail["Subject"] for mail in smtp.mails[:2]] == ["backup has gone silent", "backup is back"]


def test_sensors_to_postgresql(cli, mosquitto, postgresql):
    router = start(cli, "sensors-to-postgresql.yaml", MQTT_URL=mosquitto.url, DATABASE_URL=postgresql.url)
    router.wait_for_log("Subscribed")
    readings = [json.dumps({"time": f"2027-01-02T09:00:0{second}Z", "value": 21.5}) for second in (0, 0, 1)]
    mosquitto.publish("sensors/cellar", readings)
    wait_until(lambda: sql(postgresql.url, "SELECT to_regclass('readings')") != [(None,)])
    wait_until(lambda: sql(postgresql.url, "SELECT sensor, value FROM readings") == [("cellar", 21.5)] * 2)
    assert router.stop() == 0


def test_csv_drop_folder(cli):
    write("drop/good.CSV", "\ufeffOrders;;\r\n\r\nid;customer;amount\r\n1;Zoë;9.5\r\n2;Bo;\r\n")
    router = start(cli, "csv-drop-folder.yaml")
    write("drop/bad.csv", "id,customer,amount\n3,Cy,lots\n4,Di,1\n")
    wait_until(lambda: os.path.exists("drop/done/good.CSV") and os.path.exists("drop/failed/bad.csv"))
    assert router.stop() == 0
    assert sql("sqlite:///orders.db", "SELECT * FROM orders") == [(1, "Zoë", 9.5), (2, "Bo", None), (4, "Di", 1)]
    assert "drop/bad.csv:2: amount is 'lots', which is not a valid float" in router.log
