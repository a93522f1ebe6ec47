"""Services that are polled for readings. Each event's data is `{timestamp, name, value}`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from wishbone.actor.arguments import Doc
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import Undeliverable
from wishbone.actor.filters import to_datetime
from wishbone.module.input.poll import Poll
from wishbone.protocol.base import Decoded
from wishbone.transport.http_client import Reply

Reading = tuple[datetime, str, Any]


class _Readings(Poll):
    hides_arguments = (
        *("url", "method", "token", "username", "password", "items", "next_page", "max_pages"),
        *("cursor_field", "next_cursor", "start_cursor"),
    )
    _prefix: str

    def _decode(self, reply: Reply) -> Decoded:
        try:
            readings = list(self._readings(reply.body))
        except (LookupError, TypeError, ValueError) as error:
            raise Undeliverable(
                f"the answer is not as the service documents it ({type(error).__name__}: {error})"
            ) from None
        return Decoded(
            [
                {"timestamp": moment, "name": f"{self._prefix}.{name}", "value": value}
                for moment, name, value in readings
            ]
        )

    def _readings(self, answer: Any) -> Iterator[Reading]:
        raise NotImplementedError


class Awair(_Readings):
    """Poll an Awair air monitor. Each event's data is `{timestamp, name, value}`: its score, and each sensor.

    ```yaml
    module: input.awair
    arguments: {access_token: "${API_TOKEN}", device_id: 12345, interval: 5 minutes, base_url: "${API_URL}"}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        access_token: Annotated[str, Doc("The developer token.")],
        device_id: Annotated[str, Doc("The device.")],
        device_type: Annotated[str, Doc("Its model.")] = "awair-element",
        prefix: Annotated[str, Doc("What each name starts with.")] = "hub.awair",
        base_url: Annotated[str, Doc("Where the service is.")] = "https://developer-apis.awair.is",
        **common: Any,
    ) -> None:
        device = f"{quote(device_type, safe='')}/{quote(device_id, safe='')}"
        url = f"{base_url.rstrip('/')}/v1/users/self/devices/{device}/air-data/latest?fahrenheit=false"
        super().__init__(actor_config, url=url, token=access_token, **common)
        self._prefix = prefix

    def _readings(self, answer: Any) -> Iterator[Reading]:
        for row in answer["data"]:
            moment = to_datetime(row["timestamp"])
            yield moment, "score", row["score"]
            yield from ((moment, sensor["comp"], sensor["value"]) for sensor in row["sensors"])


class WeatherApi(_Readings):
    """Poll WeatherAPI.com. Each event's data is `{timestamp, name, value}`.

    The names are `current.<field>` for now, and `forecast.forecastday.<field>` for tomorrow.

    ```yaml
    module: input.weatherapi
    arguments: {access_token: "${API_TOKEN}", location: London, interval: 1 hour, base_url: "${API_URL}"}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        access_token: Annotated[str, Doc("The API key.")],
        location: Annotated[str, Doc("A place, postcode or pair of coordinates.")],
        prefix: Annotated[str, Doc("What each name starts with.")] = "hub.weatherapi",
        base_url: Annotated[str, Doc("Where the service is.")] = "https://api.weatherapi.com",
        **common: Any,
    ) -> None:
        query = urlencode({"key": access_token, "q": location, "days": 2, "aqi": "no", "alerts": "no"})
        super().__init__(actor_config, url=f"{base_url.rstrip('/')}/v1/forecast.json?{query}", **common)
        self._prefix = prefix

    def _readings(self, answer: Any) -> Iterator[Reading]:
        now = to_datetime(self.clock.time())
        parts = {"current": answer["current"], "forecast.forecastday": answer["forecast"]["forecastday"][1]["day"]}
        return ((now, name, value) for name, value in _flattened(parts))


def _flattened(mapping: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in mapping.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
