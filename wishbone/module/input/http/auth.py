"""Who may send to a path."""

import hmac
from base64 import b64encode
from http import HTTPStatus
from typing import Annotated

from msgspec import Struct

from wishbone.actor.arguments import Doc
from wishbone.actor.values import MISSING, Missing
from wishbone.transport.http_connection import Refusal


class Auth(Struct):
    """A key that is there must have a value, so that a blank cannot leave a path open."""

    token: Annotated[str | Missing, Doc("Wanted as `Authorization: Bearer <token>`, or with `Token`.")] = MISSING
    username: Annotated[str | Missing, Doc("Wanted by basic authentication, with `password`.")] = MISSING
    password: Annotated[str | Missing, Doc("See `username`.")] = MISSING
    hmac_secret: Annotated[
        str | Missing, Doc("The key of an HMAC-SHA256 over the raw body, in hex, as GitHub sends.")
    ] = MISSING
    hmac_header: Annotated[str, Doc("The header with that signature; `sha256=` may precede it.")] = (
        "X-Hub-Signature-256"
    )

    def mistake(self) -> str | None:
        if "" in (self.token, self.password, self.hmac_secret):
            return "a token, password or secret cannot be empty"
        if (self.username is MISSING) != (self.password is MISSING):
            return "username and password go together"
        return None

    def check(self, headers: dict[str, str]) -> None:
        if not self._admits(headers):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "credentials are missing or wrong", www_authenticate=self._challenge)

    @property
    def _challenge(self) -> str:
        return "Bearer" if self.username is MISSING else 'Basic realm="wishbone", charset="UTF-8"'

    def _admits(self, headers: dict[str, str]) -> bool:
        """Check what can be checked before the body is read. Given both a token and a password, either will do."""
        if self.hmac_secret and self.hmac_header.lower() not in headers:
            return False
        wanted = {}
        if self.token:
            wanted["bearer"] = wanted["token"] = self.token.encode()
        if self.password:
            wanted["basic"] = b64encode(f"{self.username}:{self.password}".encode())
        scheme, _, given = headers.get("authorization", "").partition(" ")
        return not wanted or (
            scheme.lower() in wanted and hmac.compare_digest(given.strip().encode(), wanted[scheme.lower()])
        )

    def has_signed(self, headers: dict[str, str], body: bytes) -> bool:
        if not self.hmac_secret:
            return True
        given = headers[self.hmac_header.lower()].lower().removeprefix("sha256=")
        return hmac.compare_digest(
            given.encode(), hmac.digest(self.hmac_secret.encode(), body, "sha256").hex().encode()
        )
