"""Reads and checks a trigger file."""

import re
from contextlib import suppress
from typing import Any

from wishbone.actor.errors import unknown
from wishbone.config.document import read_document
from wishbone.config.formats import load
from wishbone.config.problems import ConfigError, Place, Problem
from wishbone.router.router import Router
from wishbone.state.triggers import Trigger
from wishbone.triggers.locations import Locations
from wishbone.triggers.workflows import sources_of

_REQUIRED = "source", "location", "filenamePattern"
_KEYWORDS = (*_REQUIRED, "replaceSource", "appendExtension")


class TriggerFile:
    def __init__(self, workflows: dict[str, str], locations: Locations) -> None:
        self._workflows = workflows
        self._locations = locations
        self._problems: list[Problem] = []

    def read(self, path: str) -> list[Trigger]:
        """Return the triggers, or raise ConfigError with all that is wrong."""
        content, root, self._problems = read_document(path)
        if not isinstance(content, dict) or "workflows" not in content:
            raise ConfigError([Problem(root, "a trigger file starts with the keyword workflows:")])
        self._known(content, ("workflows",), root)
        triggers, name, sources = [], None, None
        for item, place in self._items(content["workflows"], root.at("workflows")):
            self._known(item, ("name", "sourceTriggers"), place)
            if "name" in item:
                name, sources = str(item["name"]), self._sources(str(item["name"]), place.at("name"))
            # The manual gives the name and its triggers as neighbouring items.
            if "sourceTriggers" in item and name is None:
                self._problems.append(Problem(place, "sourceTriggers needs the name of a workflow before it"))
            for keys, at in self._items(item.get("sourceTriggers"), place.at("sourceTriggers")):
                triggers.append(self._trigger(name or "", sources, keys, at))
        if self._problems:
            raise ConfigError(self._problems)
        return list(dict.fromkeys(triggers))

    def _items(self, value: Any, place: Place) -> list[tuple[dict[Any, Any], Place]]:
        items = value or []
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            self._problems.append(
                Problem(place, f"{place.keys[-1]} must be a list of keywords, each item starting with -")
            )
            return []
        return [(item, place.at(index)) for index, item in enumerate(items)]

    def _known(self, keys: dict[Any, Any], allowed: tuple[str, ...], place: Place) -> None:
        self._problems += [
            Problem(place.at(key), unknown("keyword", key, allowed)) for key in keys if key not in allowed
        ]

    def _sources(self, name: str, place: Place) -> list[str] | None:
        if name not in self._workflows:
            self._problems.append(Problem(place, unknown("workflow", name, self._workflows)))
            return None
        try:
            blueprint = load(self._workflows[name])
        except ConfigError as error:
            self._problems += error.problems
            return None
        # Its other mistakes may be variables that only the server has; a run reports them.
        with suppress(ConfigError):
            if endless := [module.name for module in Router(blueprint).inputs if not module.is_finite]:
                self._problems.append(Problem(place, f"the workflow {name!r} would never end, because of {endless[0]}"))
        return list(sources_of(blueprint))

    def _trigger(self, workflow: str, sources: list[str] | None, keys: dict[Any, Any], place: Place) -> Trigger:
        def complain(key: str, message: str) -> None:
            self._problems.append(Problem(place.at(key), message))

        spelling = "Location" if "Location" in keys else "location"
        keys = {"location" if key == spelling else key: value for key, value in keys.items() if value is not None}
        self._known(keys, _KEYWORDS, place)
        for key in _REQUIRED:
            if key not in keys:
                complain(key, f"the keyword {key} is missing")
        for key in (*_REQUIRED, "appendExtension"):
            # YAML has by now made 0.001 of .001, and a list of [a-z].
            if type(keys.get(key, "")) not in (str, int):
                complain(key, f"{key} must be text; put quotes around it")
        source, location, pattern = (str(keys.get(key, "")) for key in _REQUIRED)
        if source and sources is not None and source not in sources:
            complain("source", f"in {workflow!r}: {unknown('source', source, sources)}")
        folder = self._locations.folder_of(location)
        if location and not folder:
            complain(spelling, f"the location '{location}' is neither a data store nor a folder that exists")
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            complain("filenamePattern", f"filenamePattern is not a regular expression: {error}")
        if not isinstance(replaces := keys.get("replaceSource", False), bool):
            complain("replaceSource", "replaceSource must be true or false")
        if "/" in (extension := str(keys.get("appendExtension", ""))):
            complain("appendExtension", "appendExtension cannot hold a /")
        return Trigger(workflow, source, folder or "", pattern, replaces is True, extension)
