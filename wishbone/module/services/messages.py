"""Services that are sent a text: the payload, or else the selection."""

from html import escape
from typing import Annotated, Any
from urllib.parse import urlencode

from wishbone.actor.arguments import Doc
from wishbone.actor.config import ActorConfig
from wishbone.module.output.http import Http
from wishbone.protocol.json import JsonEncoder

_LONGEST_PUSHOVER = 1024
_FIXED = (
    "url",
    "method",
    "username",
    "password",
    "batch",
    "batch_size",
    "line_before",
    "reply_items",
    "fail_if",
    "retry_if",
)


class Pushover(Http):
    """Send each event as a Pushover notification, cut to the service's 1,024 characters.

    ```yaml
    module: output.pushover
    arguments:
      app_token: ${API_TOKEN}
      user_token: ${API_TOKEN}
      payload: "{{ data.host }} is down"
      base_url: ${API_URL}
    ```
    """

    hides_arguments = (*_FIXED, "token")

    def __init__(
        self,
        actor_config: ActorConfig,
        app_token: Annotated[str, Doc("The application's token.")],
        user_token: Annotated[str, Doc("The user's or group's key.")],
        base_url: Annotated[str, Doc("Where the service is.")] = "https://api.pushover.net",
        **common: Any,
    ) -> None:
        refused = "{{ reply.status | default(0) != 1 and reply.errors | default('the answer has no status 1') }}"
        super().__init__(actor_config, url=f"{base_url.rstrip('/')}/1/messages.json", fail_if=refused, **common)
        self._form = {"token": app_token, "user": user_token}

    def _record(self, value: Any) -> bytes:
        return urlencode(
            self._form | {"message": self.encode_value(value).decode(errors="replace")[:_LONGEST_PUSHOVER]}
        ).encode()

    def _content_type(self, value: Any) -> str:
        return "application/x-www-form-urlencoded"


class Slack(Http):
    """Post each event to a Slack channel. `&`, `<` and `>` are escaped, so the text cannot mention anyone.

    ```yaml
    module: output.slack
    arguments: {token: "${API_TOKEN}", channel: "#ops", payload: "{{ data.host }} is down", base_url: "${API_URL}"}
    ```
    """

    hides_arguments = _FIXED

    def __init__(
        self,
        actor_config: ActorConfig,
        token: Annotated[str, Doc("The bot's token.")],
        channel: Annotated[str, Doc("The channel's name or id.")],
        markup: Annotated[bool, Doc("Leave the text as it is, for links and mentions.")] = False,
        base_url: Annotated[str, Doc("Where the service is.")] = "https://slack.com",
        **common: Any,
    ) -> None:
        tests: dict[str, Any] = {
            "retry_if": "{{ reply.error in ['ratelimited', 'service_unavailable', 'internal_error'] and reply.error }}",
            "fail_if": "{{ not reply.ok | default(false) and reply.error | default('the answer is not ok') }}",
        }
        super().__init__(
            actor_config, url=f"{base_url.rstrip('/')}/api/chat.postMessage", token=token, **tests, **common
        )
        self._channel, self._has_markup = channel, markup

    def _record(self, value: Any) -> bytes:
        text = self.encode_value(value).decode(errors="replace")
        return JsonEncoder().encode(
            {"channel": self._channel, "text": text if self._has_markup else escape(text, quote=False)}
        )

    def _content_type(self, value: Any) -> str:
        return "application/json; charset=utf-8"
