import re

import pytest

from endpoint import make_certificate
from servers import Smtp
from support import wait_until
from wishbone.testing import Harness


def mailer(smtp, **arguments):
    fixed = {
        "address": "127.0.0.1",
        "port": smtp.port,
        "security": "none",
        "sender": "me@example.com",
        "to": "you@example.com",
    }
    return Harness("output.mail", fixed | arguments)


@pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_tls_and_login(security):
    tls, _ = make_certificate()
    options = (
        {"tls_context": tls, "require_starttls": True}
        if security == "starttls"
        else {"ssl_context": tls, "auth_require_tls": False}
    )
    with Smtp(auth_required=True, **options) as smtp:
        for password, queue in ("s3cret", "_success"), ("wrong", "_failed"):
            with mailer(
                smtp,
                security=security,
                ca_file="ca.pem",
                username="me",
                password=password,
                subject="é",
                cc=["a@example.com"],
            ) as mail:
                mail.send("Grüße\n.\nend")
                wait_until(lambda mail=mail, queue=queue: mail.events(queue))
    [sent] = smtp.mails
    assert (sent["Subject"], sent.get_content().splitlines()) == ("é", ["Grüße", ".", "end"])
    assert sent.recipients == ["you@example.com", "a@example.com"]


def test_a_server_without_tls_gets_nothing_by_default(smtp):
    with mailer(smtp, security="starttls") as mail:
        mail.send("x")
        assert "STARTTLS" in mail.events("_failed")[0].errors["module"][2]


def test_4xx_is_retried_and_5xx_fails(smtp):
    smtp.answers += ["554 no", "451 later"]
    with mailer(smtp) as mail:
        mail.send("a", "b")
        mail.advance(1)
        assert (mail.data("_failed"), mail.data("_success")) == (["a"], ["b"])


def test_event_text_adds_no_header_and_no_recipient(smtp):
    with mailer(smtp, to="{{ data.user }}@example.com", subject="{{ data.text }}") as mail:
        mail.send(
            {"user": "al", "text": "a\r\nBcc: x@example.com =?utf-8?q?=0ABcc:_y@example.com?="},
            {"user": "x@example.com, al", "text": ""},
        )
        assert len(mail.events("_failed")) == 1
    [sent] = smtp.mails
    assert (sent.recipients, sent["Bcc"]) == (["al@example.com"], None)


def test_recipients_from_the_event_may_be_a_list_and_each_is_checked(smtp):
    good = ["a@example.com", ["a@example.com", "b@example.com"]]
    bad = [None, [], "a@example.com b@example.com", "a@", "@example.com", "al", 7, ["a@example.com", "b@"], [None]]
    with mailer(smtp, sender="root", to="{{ data.to }}") as mail:
        mail.send(*({"to": to} for to in good + bad))
        failed = mail.events("_failed")
    assert [sent.recipients for sent in smtp.mails] == [good[:1], good[1]]
    assert [event.data["to"] for event in failed] == bad
    assert all(re.search("mail address|no recipient", event.errors["module"][2]) for event in failed)


@pytest.mark.parametrize("user", [None, ["x@example.com", "al"]])
def test_part_of_an_address_is_neither_null_nor_a_list(smtp, user):
    with mailer(smtp, to="{{ data.user }}@example.com") as mail:
        mail.send({"user": user})
        assert (len(mail.events("_failed")), smtp.mails) == (1, [])
