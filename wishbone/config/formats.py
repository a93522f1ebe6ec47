"""Recognises a file by its content, and has it translated if it is another system's."""

import os
from typing import TYPE_CHECKING, NamedTuple

from wishbone.config.blueprint import Blueprint
from wishbone.config.bootstrap import from_document
from wishbone.config.document import Document, read_document
from wishbone.config.ini import looks_like_ini, read_ini
from wishbone.config.problems import ConfigError, Place, Problem

if TYPE_CHECKING:
    from wishbone.config.draft import Draft


class Pacing(NamedTuple):
    """What Flows takes on its command line, in seconds."""

    cycle: float = 0.5
    pause: float = 0


def load(*paths: str | os.PathLike[str], pacing: Pacing | None = None) -> Blueprint:
    """Read a bootstrap file, an Octopus file, or any number of Flows recipes.

    Raise ConfigError only if nothing can be made of them; the router reports the rest.
    """
    source = read([os.fspath(path) for path in paths], pacing)
    return from_document(source) if isinstance(source, Document) else from_draft(source)


def from_draft(draft: "Draft") -> Blueprint:
    blueprint = from_document(Document(draft.document(), draft.root, draft.problems))
    blueprint.outline, blueprint.loglevel = draft.outline, draft.loglevel
    return blueprint


def read(paths: list[str], pacing: Pacing | None = None) -> "Document | Draft":
    documents = [_read_one(path) for path in paths]
    recipes = [document for document, is_ini in documents if is_ini and not _is_octopus(document)]
    if len(recipes) == len(paths):
        from wishbone.config.flows.translate import translate as translate_recipes

        return translate_recipes(recipes, pacing or Pacing())
    if len(paths) > 1:
        other = next(document for document, _ in documents if document not in recipes)
        raise ConfigError([Problem(Place(other.root.file), "only Flows recipes can be run together")])
    [(document, _)] = documents
    if _is_octopus(document):
        from wishbone.config.octopus.translate import translate as translate_octopus

        return translate_octopus(document)
    return document


def _read_one(path: str) -> tuple[Document, bool]:
    is_ini = looks_like_ini(path)
    return (read_ini if is_ini else read_document)(path), is_ini


def _is_octopus(document: Document) -> bool:
    nodes = document.value
    if not isinstance(nodes, dict) or ("modules" in nodes and "routingtable" in nodes):
        return False
    return any(isinstance(node, dict) and "plugin" in node and "type" not in node for node in nodes.values())
