import glob
import os
from functools import partial
from typing import Annotated, Any, Literal

from wishbone.actor.arguments import Doc, Period, Positive, Seconds
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.module.input.base import InputModule
from wishbone.module.input.file.follow import Follow
from wishbone.module.input.file.once import Once
from wishbone.module.input.file.pattern import matching
from wishbone.module.input.positions import MAX_UNSETTLED, Positions


class File(InputModule):
    """Read files, one event a line, with the file's path in `tmp.<module>.path`.

    A name that ends in `.gz` is decompressed. After a crash or a stop, reading resumes behind
    the last line that was safely dealt with. Without `follow`, it does so only if the file and
    the pipeline are unchanged, and a run that finishes is forgotten.

    With `follow`, a line waits for its end. A file that is renamed or deleted is still read
    until it has been quiet for `grace`; one that is truncated is read from its start. A copy
    with a name such as `app.log.1` or `app.log-20260101.gz` is not read again, except for
    lines that only the copy has.

    ```yaml
    module: input.file
    protocol: json
    arguments: {path: logs/*.jsonl, follow: true}
    ```
    """

    default_protocol = "plain"

    def __init__(
        self,
        actor_config: ActorConfig,
        path: Annotated[str, Doc("A file or a glob; `**` spans folders.")],
        exclude: Annotated[str | list[str], Doc("Globs for paths or file names to leave out.")] = [],
        follow: Annotated[bool, Doc("Go on reading as files grow and new ones appear.")] = False,
        wait: Annotated[bool, Doc("Without `follow`: if no file matches, wait for one.")] = False,
        start_at: Annotated[
            Literal["beginning", "end"], Doc("With `end`, skip what the files hold when they are first followed.")
        ] = "beginning",
        interval: Annotated[Period, Doc("How often to look for changes.")] = 0.25,
        grace: Annotated[Seconds, Doc("How long to wait for more in a file that was rotated away.")] = 30,
        max_unsettled: Annotated[
            Positive, Doc("With so many events under way, modules that hold some are made to pass them on.")
        ] = MAX_UNSETTLED,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, **common)
        if start_at == "end" and not follow:
            raise ArgumentError("start_at: end needs follow: true", "start_at")
        self.is_finite = not follow
        self._pattern = os.path.expanduser(path)
        if glob.has_magic(self._pattern):
            self.divides_work_by = "source"
        self._exclude = [exclude] if isinstance(exclude, str) else exclude
        self._scan = partial(matching, self._pattern, self._exclude)
        self._starts_at_end = start_at == "end"
        self._interval = interval
        self._waits = wait
        self._positions = Positions(self, max_unsettled)
        self._follow = Follow(self, self._positions, self._scan, grace)
        self._once: Once | None = None

    def start(self) -> None:
        pattern = self._pattern
        if os.path.isdir(pattern):
            raise WishboneError(f"{pattern} is a folder; for its files write {os.path.join(pattern, '*')}")
        files = self._scan()
        if not self.is_finite:
            self._follow.start([self._pattern, *self._exclude], at_end=self._starts_at_end)
        elif not self._waits:
            self._open(files)
        if not files and not os.path.exists(pattern):
            self.log.warning(f"No file matches {pattern}{'' if self._once else ' yet'}.")

    def _open(self, files: dict[str, os.stat_result]) -> None:
        if not files and not glob.has_magic(self._pattern):
            # A pipe, or else this raises.
            files = {self._pattern: os.stat(self._pattern)}
        self._once = Once(self, self._positions, files)

    def run(self) -> None:
        while self.is_finite and not self._once:
            if (files := self._scan()) or os.path.exists(self._pattern):
                self._open(files)
            else:
                self.clock.sleep(self._interval)
        if self._once:
            self._once.run()
        else:
            self._follow.run(self._interval)

    def progress(self) -> tuple[int, int] | None:
        return (self._once.bytes_read, self._once.bytes_in_all) if self._once else None

    def stop(self) -> None:
        self._positions.save()
        self._follow.close()
