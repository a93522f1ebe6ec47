import re
import smtplib
from contextlib import closing, suppress
from email.errors import HeaderParseError, InvalidHeaderDefect
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from typing import Annotated, Any, Literal

import gevent

from wishbone.actor.arguments import Doc, PerEvent, Period, Port
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, Retry, Undeliverable
from wishbone.actor.event import Event
from wishbone.actor.template import Template, is_one_value
from wishbone.module.output.base import OutputModule
from wishbone.transport.tls import CaFile, client_context

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class Mail(OutputModule):
    """Send a plain-text mail for each event. Its body is `payload`, or else the selection.

    A 4xx answer and a lost connection are retried; a 5xx answer fails the event. A value from the
    event can be an address or part of one, but cannot add recipients or headers. Where it is all of
    `to` or `cc`, it can also be a list of addresses, or null for none. A malformed address fails the event.

    ```yaml
    module: output.mail
    arguments:
      address: localhost
      port: ${PORT}
      security: none
      sender: wishbone@example.com
      to: ops@example.com
      subject: "{{ data.host }} answered {{ data.status }}"
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        sender: Annotated[PerEvent[str], Doc("The `From` address.")],
        to: Annotated[PerEvent[str | list[str]], Doc("The recipients: a list, or text with commas.")],
        subject: Annotated[PerEvent[str], Doc("The subject.")] = "",
        cc: Annotated[PerEvent[str | list[str]], Doc("More recipients.")] = [],
        address: Annotated[str, Doc("The SMTP server.")] = "localhost",
        port: Annotated[Port | None, Doc("By default 587 for `starttls`, 465 for `tls`, and 25 for `none`.")] = None,
        security: Annotated[Literal["starttls", "tls", "none"], Doc("How the connection is encrypted.")] = "starttls",
        username: Annotated[str | None, Doc("To log in, with `password`.")] = None,
        password: Annotated[str, Doc("See `username`.")] = "",
        ca_file: CaFile = None,
        timeout: Annotated[Period, Doc("How long sending a mail may take.")] = 30,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if username and security == "none":
            raise ArgumentError(
                "a login needs security: starttls or tls, or the password would travel in the clear", "security"
            )
        self._addresses = {
            header: self._address_templates(source, name)
            for header, name, source in (("From", "sender", sender), ("To", "to", to), ("Cc", "cc", cc))
        }
        self._subject = self.template(subject, "subject", as_text=True)
        self._server = address, port or _PORTS[security]
        self._security, self._login, self._timeout = security, (username, password), timeout
        self._tls = None if security == "none" else client_context(ca_file)

    def consume(self, event: Event) -> None:
        message = self._message(event)
        where = "{}:{}".format(*self._server)
        try:
            with gevent.Timeout(self._timeout, TimeoutError("timed out")), closing(self._connect()) as session:
                refused = self._send(session, message)
        except smtplib.SMTPRecipientsRefused as error:
            raise _refusal(where, *min(error.recipients.values())) from None
        except smtplib.SMTPResponseException as error:
            raise _refusal(where, error.smtp_code, error.smtp_error) from None
        except smtplib.SMTPNotSupportedError as error:
            raise Undeliverable(f"{where}: {error}") from None
        except OSError as error:
            raise Retry(f"{where}: {error.strerror or error}") from None
        if refused:
            raise Undeliverable(f"{where} took the mail, but not for {', '.join(refused)}")

    def _address_templates(self, source: str | list[str], name: str) -> list[Template]:
        templates = []
        for text in [source] if isinstance(source, str) else source:
            is_whole = is_one_value(text)
            escape = _recipients if is_whole and name != "sender" else _address_part
            templates.append(self.template(text, name, as_text=True, escape=escape))
        return templates

    def _message(self, event: Event) -> EmailMessage:
        message = EmailMessage()
        for header, templates in self._addresses.items():
            texts = [_checked(text, one.is_constant) for one in templates if (text := one.render(event))]
            if texts:
                message[header] = ", ".join(texts)
        if not message["To"] and not message["Cc"]:
            raise Undeliverable("the mail has no recipient")
        # Text that looks like an encoded word would be decoded, line breaks and all.
        message["Subject"] = " ".join(self._subject.render(event).split()).replace("=?", "= ?")
        message["Date"] = formatdate(event.timestamp)
        message["Message-ID"] = f"<{re.sub('[^0-9A-Za-z-]', '', event.uuid)}@wishbone.invalid>"
        message.set_content(self.encode(event).decode(errors="replace"), cte="quoted-printable")
        return message

    def _connect(self) -> smtplib.SMTP:
        if self._security == "tls":
            return smtplib.SMTP_SSL(*self._server, timeout=self._timeout, context=self._tls)
        return smtplib.SMTP(*self._server, timeout=self._timeout)

    def _send(self, session: smtplib.SMTP, message: EmailMessage) -> dict[str, Any]:
        if self._security == "starttls":
            session.starttls(context=self._tls)
        if self._login[0]:
            session.login(self._login[0], self._login[1])
        refused = session.send_message(message)
        with suppress(OSError):
            session.quit()
        return refused


def _recipients(value: Any) -> str:
    if value is None:
        return ""
    return ", ".join(map(_address_part, value if isinstance(value, list) else [value]))


def _checked(text: str, is_constant: bool) -> str:
    """The parser would keep what it can of a malformed address, and drop the rest unseen."""
    # It has no one error for text that it cannot follow.
    with suppress(HeaderParseError, IndexError, AttributeError, TypeError, ValueError):
        faults = [one for one in SMTP.header_factory("To", text).defects if isinstance(one, InvalidHeaderDefect)]
        # The configuration may name a local user, such as root.
        if all(is_constant and "no domain" in str(fault) for fault in faults):
            return text
    raise Undeliverable(f"{text!r:.80} is not a mail address, or a list of them")


def _address_part(value: Any) -> str:
    if re.search(r'[,;:<>"()\\\x00-\x1f]|=\?', text := str(value)) or not isinstance(value, str | int):
        raise Undeliverable(f"{text!r:.80} cannot be part of one mail address")
    return text


def _refusal(where: str, code: int, text: bytes | str) -> Exception:
    message = f"{where} answered {code} {text.decode(errors='replace') if isinstance(text, bytes) else text}"
    return Undeliverable(message) if code >= 500 else Retry(message)
