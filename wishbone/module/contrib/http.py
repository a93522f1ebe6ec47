from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent, Positive
from wishbone.actor.config import ActorConfig
from wishbone.module.output.http import Http


class HttpOutput(Http):
    """`output.http`, with the arguments and defaults of Wishbone 3's add-on.

    ```yaml
    module: wishbone_contrib.module.output.http
    arguments: {url: "${API_URL}/events", additional_headers: {X-Team: ops}}
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        url: Annotated[PerEvent[str], Doc("Where to send.")] = "http://localhost:19283",
        method: Annotated[PerEvent[str], Doc("The method.")] = "PUT",
        content_type: Annotated[PerEvent[str], Doc("The `Content-Type` header.")] = "application/json",
        accept: Annotated[PerEvent[str], Doc("The `Accept` header.")] = "text/plain",
        additional_headers: Annotated[PerEvent[dict[str, str]], Doc("More headers.")] = {},
        pool_size: Annotated[Positive, Doc("It has no effect; see `parallel_streams`.")] = 1,
        **common: Any,
    ) -> None:
        headers = {"content-type": content_type, "accept": accept, **additional_headers, **common.pop("headers", {})}
        super().__init__(actor_config, url=url, method=method, headers=headers, **common)
