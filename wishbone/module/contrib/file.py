import os
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, PerEvent
from wishbone.actor.batch import Batch
from wishbone.actor.config import ActorConfig
from wishbone.actor.threads import in_thread
from wishbone.module.output.appender import Appender
from wishbone.module.output.file import File
from wishbone.module.paths import check_inside


class FileOutput(File):
    """`output.file`, with the arguments of Wishbone 3's add-on. It adds no newline of its own.

    Nothing marks where a record ends, so one that a crash tore is not cut off.

    ```yaml
    module: wishbone_contrib.module.output.file
    protocol: json
    arguments: {directory: archive, filename: "{{ data.host }}.jsonl", suffix: "\\n"}
    ```
    """

    hides_arguments = ("path",)

    def __init__(
        self,
        actor_config: ActorConfig,
        directory: Annotated[PerEvent[str], Doc("The folder.")] = "./",
        filename: Annotated[PerEvent[str], Doc("The file in it.")] = "wishbone",
        overwrite: Annotated[bool, Doc("Replace the file with each event.")] = False,
        prefix: Annotated[PerEvent[str | None], Doc("Text before each event.")] = None,
        suffix: Annotated[PerEvent[str | None], Doc("Text after each event.")] = None,
        **common: Any,
    ) -> None:
        super().__init__(actor_config, f"{directory.rstrip('/') if directory else '.'}/{filename}", **common)
        self._terminator = b""
        self._overwrites = overwrite
        self._around = (
            self.template(prefix or "", "prefix", as_text=True),
            self.template(suffix or "", "suffix", as_text=True),
        )

    def encode_stream(self, batch: Batch) -> bytes:
        def record(prefix: str, value: Any, suffix: str) -> bytes:
            return prefix.encode() + self.encode_value(value) + suffix.encode()

        prefixes, suffixes = (template.render_batch(batch) for template in self._around)
        records = (
            batch.set_each("data", batch.compute(record, prefixes, self.values(batch), suffixes)).healthy().payloads
        )
        return b"".join(records[-1:] if self._overwrites else records)

    def _write(self, path: str, batch: Batch) -> list[Batch]:
        if not self._overwrites:
            return super()._write(path, batch)
        if self._path.fields:
            check_inside(path, self._fixed_folder)
        content = self.encode_stream(batch)
        if batch.healthy():
            in_thread(_replace, path, content)
        return []


def _replace(path: str, content: bytes) -> None:
    """A reader sees the old file or the new one, whole."""
    draft = os.path.join(os.path.dirname(path), f".wishbone-{os.urandom(8).hex()}")
    file = Appender(draft, b"", b"")
    try:
        file.append(content)
        file.sync()
        os.replace(draft, path)
        file.sync()
    finally:
        file.close()
        if os.path.exists(draft):
            os.remove(draft)
