"""Keeps secrets from the configuration out of logs and errors."""

import re
from typing import Any
from urllib.parse import unquote

from msgspec import Struct, structs

HIDDEN = "***"
# Arguments, headers and query parameters with such a name hold a secret.
SECRET_NAME = re.compile(r"authorization|cookie|passw|secret|signature|token|api.?key|^(key|sig)$", re.IGNORECASE)

_PASSWORD_IN_URL = re.compile(r"(?<=://)([^/@:\s]{0,256}):[^/\s]{1,1024}@")
_URL = re.compile(r"(\w[\w+]*)://(?:[^/@:]*:([^/]*)@)?[^/?]*(.*)")
_TEMPLATE = re.compile(r"\{[{%].*?[}%]\}")
# Hiding shorter ones would garble ordinary words.
_SHORTEST_SECRET, _SHORTEST_PATH = 4, 8


class Secrets:
    def __init__(self) -> None:
        self._known: list[str] = []

    def learn(self, value: Any, *, is_secret: bool = False) -> None:
        """Find the secrets in arguments: those named like one, and the password and path of a URL."""
        if isinstance(value, Struct):
            self.learn(structs.asdict(value), is_secret=is_secret)
        elif isinstance(value, dict):
            for name, item in value.items():
                # Among arguments, a plain `key` names a field.
                self.learn(item, is_secret=is_secret or (name != "key" and bool(SECRET_NAME.search(str(name)))))
        elif isinstance(value, list):
            for item in value:
                self.learn(item, is_secret=is_secret)
        elif is_secret and type(value) in (str, int):
            self._add([str(value), re.sub(r"^(Bearer|Basic|Token) ", "", str(value))], _SHORTEST_SECRET)
        elif isinstance(value, str) and (url := _URL.fullmatch(value)):
            self._add([url[2] or ""], _SHORTEST_SECRET)
            if url[1].startswith("http"):
                self._add([part for fixed in _TEMPLATE.split(url[3]) for part in fixed.split("?")], _SHORTEST_PATH)

    def hide(self, text: str) -> str:
        for secret in self._known:
            text = text.replace(secret, HIDDEN)
        return _PASSWORD_IN_URL.sub(rf"\1:{HIDDEN}@", text) if "://" in text else text

    def _add(self, secrets: list[str], shortest: int) -> None:
        spellings = {
            spelling for secret in secrets for spelling in (secret, unquote(secret)) if len(spelling) >= shortest
        }
        self._known = sorted({*self._known, *spellings}, key=len, reverse=True)
