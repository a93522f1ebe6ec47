import glob
import os
from typing import Annotated, Any

from wishbone.actor.arguments import Doc
from wishbone.actor.config import ActorConfig
from wishbone.module.input.file.module import File
from wishbone.state.triggers import TriggerStore


class Runs(File):
    """Report each finished run of `wishbone triggers serve`, for mail or chat.

    The data has `workflow`, `source`, `file`, `ok`, `status`, `summary`, `backup`, `started` and `time`.

    ```yaml
    module: input.runs
    arguments: {state_dir: triggers}
    ```
    """

    default_protocol = "json"
    hides_arguments = ("path", "follow", "wait", "exclude", "grace")

    def __init__(
        self,
        actor_config: ActorConfig,
        state_dir: Annotated[str | None, Doc("The `--state-dir` of the triggers, if they have one.")] = None,
        **common: Any,
    ) -> None:
        path = TriggerStore(state_dir and os.path.expanduser(state_dir)).runs_path
        super().__init__(actor_config, glob.escape(path), follow=True, **common)
