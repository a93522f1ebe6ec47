import hmac
import os
import re
from base64 import b64decode
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from msgspec import Struct

from wishbone.actor.arguments import Doc, PerEvent, Positive
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError
from wishbone.actor.event import Event
from wishbone.actor.ports import Input
from wishbone.actor.template import Template
from wishbone.config.convert import Converter
from wishbone.config.document import read_document
from wishbone.config.problems import ConfigError
from wishbone.module.contrib import htpasswd as hashes
from wishbone.module.input.http.module import Endpoint, Http
from wishbone.module.queueselect import FORGET, LOAD
from wishbone.protocol.plain import PlainDecoder
from wishbone.transport.http_connection import Refusal, Request, response


class Resource(Struct):
    users: Annotated[list[str], Doc("Who may send, by basic authentication.")] = []
    tokens: Annotated[list[str], Doc("Or with `Authorization: Token <value>`. With neither, the path is open.")] = []
    response: Annotated[PerEvent[str], Doc("The answer, rendered against the request's last event.")] = (
        "200 OK. {{uuid}}"
    )
    urldecoded_field: Annotated[str | None, Doc("The field of a form that holds the payload.")] = None


_OPEN = {".*": Resource()}


class _Rule(Struct):
    pattern: re.Pattern[str]
    resource: Resource
    response: Template


class HttpServer(Http):
    """`input.http`, with the arguments, answers and `tmp` fields of Wishbone 3's add-on.

    `tmp.<module>` has `headers`, `params` and `env`, without credentials. The first entry of `resource`
    whose regex matches the start of the queue's name decides; those from files come first. If
    only `_resource` says who may send, nothing is served before a file has come.

    ```yaml
    module: wishbone_contrib.module.input.httpserver
    protocol: json
    arguments:
      port: ${PORT}
      resource:
        ".*": {tokens: ["${API_TOKEN}"], response: "Thanks for {{ uuid }}"}
    ```
    """

    password_files = Input(
        "Events of `input.inotify` that name a file of `user:hash` lines.", name="_htpasswd", steers=True
    )
    resource_files = Input("The same, for a YAML file in the form of `resource`.", name="_resource", steers=True)

    default_protocol = None
    hides_arguments = ("auth", "methods", "split_lists")

    def __init__(
        self,
        actor_config: ActorConfig,
        resource: Annotated[dict[str, Resource], Doc("By regex, who may send and what they are told.")] = _OPEN,
        htpasswd: Annotated[dict[str, str], Doc("By user, an Apache `$apr1$` hash.")] = {},
        poolsize: Annotated[Positive, Doc("The most connections.")] = 1000,
        so_reuseport: Annotated[bool, Doc("Share the port with other processes.")] = False,
        ssl_cacerts: Annotated[str | None, Doc("It has no effect; put the chain in `ssl_cert`.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, methods=["GET", "POST", "PUT"], split_lists=False, **common)
        self.decoder = actor_config.protocol or PlainDecoder(strip_newline=True)
        self._server.max_connections, self._server.shares_port = poolsize, so_reuseport
        self._server.bad_body_status = self._server.large_body_status = HTTPStatus.NOT_ACCEPTABLE
        for user, stored in htpasswd.items():
            if not stored.startswith(hashes.PREFIX):
                raise ArgumentError(f"the hash of {user} is not of the kind that `htpasswd -m` makes", "htpasswd", user)
        # By file; the empty name, for the arguments, stays last.
        self._rules = {"": self._compile(resource, "resource")}
        self._hashes = {"": htpasswd}
        self._has_resource_file, self._is_open_by_default = False, resource == _OPEN

    def check_routes(self) -> None:
        super().check_routes()
        if self.password_files.is_routed or self.resource_files.is_routed:
            # Only the first instance would learn who may send.
            self.divides_work_by = None

    def on__htpasswd(self, event: Event) -> None:
        def read(path: str) -> dict[str, str]:
            with open(path, encoding="utf-8-sig") as file:
                return dict(line.strip().split(":", 1) for line in file if ":" in line and not line.startswith("#"))

        self._hashes = self._updated(self._hashes, event, read)

    def on__resource(self, event: Event) -> None:
        def read(path: str) -> list[_Rule]:
            document, converter = read_document(path), Converter(self.stage.templates)
            resources = converter.value(document.value, dict[str, Resource], ())
            if problems := document.problems + document.root.problems(converter.errors):
                raise ConfigError(problems)
            rules, self._has_resource_file = self._compile(resources), True
            return rules

        self._rules = self._updated(self._rules, event, read)

    def _updated(self, by_file: dict[str, Any], event: Event, read: Any) -> dict[str, Any]:
        path, change = os.path.join(self.config.folder, event.get("data.path")), event.get("data.inotify_type")
        if change in FORGET:
            return {name: content for name, content in by_file.items() if name != path}
        # A file that has only just been created is still empty.
        return {path: None, **by_file} | {path: read(path)} if change in LOAD and change != "IN_CREATE" else by_file

    def _compile(self, resources: dict[str, Resource], *keys: str) -> list[_Rule]:
        try:
            return [
                _Rule(re.compile(key), one, self.template(one.response, *keys, key, "response", as_text=True))
                for key, one in resources.items()
            ]
        except re.error as error:
            raise ArgumentError(f"bad regex {error.pattern!r}: {error}", *keys) from None

    def _rule_for(self, endpoint: Endpoint) -> _Rule | None:
        queue = endpoint.path[1:] or "outbox"
        return next((rule for rules in self._rules.values() for rule in rules if rule.pattern.match(queue)), None)

    def _admit(self, request: Request) -> Endpoint:
        if request.target.startswith(b"/_") or request.target.partition(b"?")[0] == b"/inbox":
            raise Refusal(HTTPStatus.BAD_REQUEST, "this queue cannot be sent to")
        endpoint = super()._admit(request)
        if self.resource_files.is_routed and not self._has_resource_file and self._is_open_by_default:
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, "the resource file has not been read yet", retry_after=1)
        if (rule := self._rule_for(endpoint)) and (rule.resource.users or rule.resource.tokens):
            self._check(rule.resource, request.headers.get("authorization", ""))
        return endpoint

    def _check(self, resource: Resource, authorization: str) -> None:
        scheme, _, given = authorization.strip().partition(" ")
        if scheme.lower() == "token":
            is_allowed = any(token and hmac.compare_digest(given.encode(), token.encode()) for token in resource.tokens)
        elif scheme.lower() == "basic":
            try:
                name, _, password = b64decode(given).partition(b":")
            except ValueError:
                raise Refusal(HTTPStatus.BAD_REQUEST, "the credentials are not base64") from None
            user = name.decode(errors="replace")
            stored = next((by_user[user] for by_user in self._hashes.values() if user in by_user), None)
            if (is_allowed := user in resource.users) and not (stored and hashes.matches(password, stored)):
                raise Refusal(
                    HTTPStatus.UNAUTHORIZED, "the password is wrong", www_authenticate='Basic realm="wishbone"'
                )
        elif scheme:
            raise Refusal(HTTPStatus.BAD_REQUEST, "use Basic or Token authorization")
        if not scheme or not is_allowed:
            raise Refusal(HTTPStatus.FORBIDDEN, "not allowed to send to this path")

    def _take(self, request: Request, body: bytes) -> bytes:
        rule, headers = self._rule_for(request.endpoint), self._without_secrets(request.headers)
        field = rule and rule.resource.urldecoded_field
        if field and "x-www-form-urlencoded" in headers.get("content-type", ""):
            form = dict(parse_qsl(body.decode("latin-1"), True, encoding="latin-1"))
            if field not in form:
                raise Refusal(HTTPStatus.NOT_ACCEPTABLE, f"the form has no field {field}")
            body = form[field].encode("latin-1")
        text = ""
        if payloads := self._payloads(request, b"" if request.method == "GET" else body):
            params = self._query(request)
            batch, end = request.endpoint.intake.accept(
                payloads, {"headers": headers, "params": params, "env": _environment(request, headers, params)}
            )
            text = self._answer(rule, next(iter(batch[end - 1 : end]))) if rule else ""
        return response(text.encode(errors="replace"), "text/plain; charset=utf-8", request.keeps_alive)

    def _answer(self, rule: _Rule, event: Event) -> str:
        try:
            return str(rule.response.render(Event.from_native(event.data) if self.takes_native else event))
        except Exception as error:
            # The events are taken, so the sender must not be told otherwise.
            self.log.error(f"Answered without a text, because the response failed to render: {error}")
            return ""


def _environment(request: Request, headers: dict[str, str], params: dict[str, str]) -> dict[str, str]:
    """Return what a WSGI server would say, in lower case."""
    named = {
        f"{'' if name in ('content-type', 'content-length') else 'http_'}{name.replace('-', '_')}": value
        for name, value in headers.items()
    }
    return named | {
        "path_info": request.endpoint.path,
        "request_method": request.method,
        "query_string": urlencode(params),
        "remote_addr": request.peer,
    }
