"""The actions that reach outside."""

import re
from urllib.parse import quote

from wishbone.config.draft import Draft, Ends, Mistake, as_template_text, literal, quoted
from wishbone.config.environment import escaped
from wishbone.config.flows.section import Section, with_variables


def log(draft: Draft, section: Section) -> Ends:
    text, option = section.get("text").replace("\\n", "\n").replace("\\t", "\t"), section.get("option")
    steps = [draft.set("text", ("data", with_variables(text)))] if text else []
    if not option:
        steps.append(draft.add("", "output.stdout", {"selection": "data"}))
    elif option == "null":
        steps.append(draft.add("", "output.null"))
    else:
        size, copies = section.number("maxbytes", 20_000_000), section.number("backupcount", 5)
        rolling = {"max_size": size, "keep": copies} if section.has("rolling") and size and copies else {}
        steps.append(draft.add("", "output.file", {"path": literal(option), "payload": "{{ data | trim }}", **rolling}))
    return draft.chain(*steps, outlet="_success")


def mail(draft: Draft, section: Section) -> Ends:
    texts = ("tmp.subject", with_variables(section.need("subject"))), ("data", with_variables(section.need("body")))
    arguments = {
        "address": literal(section.need("smtp_server")),
        "port": section.number("smtp_port"),
        "security": "none",
        "sender": literal(section.need("from")),
        "to": literal(section.need("to")),
        "cc": literal(section.get("cc")) or None,
        "subject": "{{ tmp.subject }}",
    }
    # Listeners get the body whether or not the mail goes out.
    writer = draft.set("text", *texts)
    return Ends(draft.chain(writer, draft.add("", "output.mail", arguments)).inlet, f"{writer}.outbox")


def command(draft: Draft, section: Section) -> Ends:
    arguments = {"command": with_variables(section.need("command")), "ok_status": "any", "merge_stderr": True}
    return draft.chain(draft.add("", "output.command", arguments), draft.set("text", ("data", "{{ data | trim }}")))


def get_url(draft: Draft, section: Section) -> Ends:
    return _request(
        draft, section, "{{ tmp[NAME].status_code }};{{ tmp[NAME].reason }};{{ data }}", "0;{{ errors[NAME][2] }};"
    )


def check_url_for_200(draft: Draft, section: Section) -> Ends:
    return draft.join(_status(draft, section), _is_200(draft, inverted=section.has("invert")))


def mail_if_response_error(draft: Draft, section: Section) -> Ends:
    status = _status(draft, section)
    if section.has("verbose"):
        line = as_template_text(f"{section.name} - ") + "{{ data }}"
        draft.join(status, draft.chain(draft.add("log", "output.log", {"payload": line})))
    return draft.join(draft.join(status, _is_200(draft, inverted=True)), mail(draft, section))


def _status(draft: Draft, section: Section) -> Ends:
    return _request(draft, section, "{{ tmp[NAME].status_code | string }}", "")


def _is_200(draft: Draft, *, inverted: bool) -> Ends:
    return draft.chain(draft.add("test", "flow.filter", {"when": f"{{{{ data {'!=' if inverted else '=='} '200' }}}}"}))


def _request(draft: Draft, section: Section, answered: str, unreachable: str) -> Ends:
    """A site that is down is the news here, so it is neither retried nor kept as a failure."""
    arguments = {"url": literal(section.need("url")), "accept_status": "any", "as_text": True, "allow_redirects": True}
    request = draft.add("request", "process.http", arguments, retries=0, keep_failed=False)
    merged = draft.add("result", "flow.funnel")
    for role, queue, text in ("answered", "outbox", answered), ("unreachable", "_failed", unreachable):
        step = draft.set(role, ("data", text.replace("NAME", repr(request))))
        draft.route(f"{request}.{queue}", f"{step}.inbox")
        draft.route(f"{step}.outbox", f"{merged}.{role}")
    return Ends(f"{request}.inbox", f"{merged}.outbox")


def webserver(draft: Draft, section: Section, cycle: float) -> Ends:
    arguments = {"address": literal(section.need("hostname")), "port": section.number("hostport"), "key": "tmp.sender"}
    return draft.chain(
        draft.add("", "output.latest", arguments | {"fixed": {"sleep_interval": str(cycle)}}), outlet="_success"
    )


def adodb(draft: Draft, section: Section) -> Ends:
    arguments = {
        "url": literal(_url(section.need("connstring"))),
        "query": escaped(section.need("query").replace(":", "\\:")),
        "rows": "each",
    }
    row = f"{{{{ data.values() | join({quoted(section.get('separator', default=';'))}) }}}}"
    return draft.chain(draft.add("", "process.sql", arguments), draft.set("text", ("data", row)))


def _url(connection: str) -> str:
    """Turn an ADO connection string for SQL Server into a SQLAlchemy URL."""
    if re.match(r"[\w+]+://", connection):
        return connection
    pairs = re.findall(
        r"""(?<![^=;])([^=;]++)=\s*+(?:"([^"]*)"|'([^']*)'|\{([^}]*)\}|([^;]*+))\s*(?:;|$)""", connection
    )
    settings = {name.strip().lower(): "".join(enclosed) + bare.rstrip() for name, *enclosed, bare in pairs}

    def setting(*names: str) -> str:
        return next((settings[name] for name in names if name in settings), "")

    server, user = setting("server", "data source", "address").removeprefix("tcp:"), setting("uid", "user id", "user")
    if not server or not user or "sql" not in (setting("provider", "driver") or "sql").lower():
        raise Mistake(
            "connstring must be a SQLAlchemy URL, or name a SQL Server with Server, Uid and Pwd", "connstring"
        )
    login = f"{quote(user, safe='')}:{quote(setting('pwd', 'password'), safe='')}"
    return f"mssql+pymssql://{login}@{server.replace(',', ':')}/{setting('database', 'initial catalog')}"


def restart(draft: Draft, section: Section) -> Ends:
    return Ends(f"{draft.add('', 'output.reload')}.inbox", None)
