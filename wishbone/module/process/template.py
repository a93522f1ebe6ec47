import os
from typing import Annotated, Any

from wishbone.actor.arguments import Doc, FieldPath, PerEvent
from wishbone.actor.batch import Batch, Column
from wishbone.actor.config import ActorConfig
from wishbone.actor.errors import ArgumentError, WishboneError
from wishbone.actor.module import ProcessModule
from wishbone.actor.template import Template as Compiled
from wishbone.actor.values import MISSING
from wishbone.module.paths import check_inside, fixed_folder


class Template(ProcessModule):
    """Render templates against an event, and then store the results in it.

    A file is read again when it changes. In one named `.html`, `.htm` or `.xml`, values are escaped.
    A file name made from the event must stay in the folder named before its first `{{`.

    ```yaml
    module: process.template
    arguments:
      templates:
        data.summary: "{{ data.host }} answered {{ data.status }}"
    ```
    """

    def __init__(
        self,
        actor_config: ActorConfig,
        templates: Annotated[PerEvent[dict[FieldPath, Any]], Doc("By field, a template or a structure of them.")] = {},
        filename: Annotated[PerEvent[str | None], Doc("A template file, relative to the bootstrap file.")] = None,
        destination: Annotated[PerEvent[FieldPath], Doc("The field that gets the rendered file.")] = "data",
    ) -> None:
        super().__init__(actor_config)
        self._templates = {path: self.template(source, "templates", path) for path, source in templates.items()}
        self._destination = self.template(destination, "destination", as_text=True)
        self._filename = filename and self.template(
            os.path.join(actor_config.folder, filename), "filename", as_text=True
        )
        if self._filename and self._filename.is_constant:
            try:
                self.stage.templates.file(self._filename.source)
            except WishboneError as error:
                raise ArgumentError(str(error), "filename") from None

    def consume_batch(self, batch: Batch) -> Batch:
        results = [(path, template.render_batch(batch)) for path, template in self._templates.items()]
        changed = batch
        for path, values in results:
            changed = changed.set_each(path, values)
        if self._filename:
            texts = self._render_files(batch, self._filename)
            placed = zip(self._destination.render_batch(batch), texts, strict=True)
            if self._destination.is_constant:
                changed = changed.set_each(self._destination.source, texts)
            else:
                changed = changed.edit(lambda event: event.set(*next(placed)))
        self.outbox.send_batch(changed)
        return changed

    def _render_files(self, batch: Batch, filename: Compiled) -> Column:
        if filename.is_constant:
            return self.stage.templates.file(filename.source)(batch)
        texts: dict[int, Any] = {}
        for path, part in batch.split(filename.render_batch(batch)).items():
            try:
                if filename.fields:
                    check_inside(path, fixed_folder(filename.source))
                texts.update(zip(part.rows, self.stage.templates.file(path)(part), strict=True))
            except (WishboneError, OSError, ValueError) as error:
                part.fail_all(error)
        return [texts.get(row, MISSING) for row in batch.rows]
