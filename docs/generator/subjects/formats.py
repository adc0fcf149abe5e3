"""The kinds of stored item, and the fields that are stored under another name than the code's."""

from importlib import import_module
from pkgutil import walk_packages

from docs.generator.markdown import code, codes, prose, table
from docs.generator.source import description
from stillair import engine, folders, records
from stillair.documents import Document
from stillair.records.keys import Kind

STORED = (engine, folders, records)


def _kinds() -> str:
    rows = [
        (
            kind.table,
            code(kind.value) + ("" if kind.value == kind.name else f" ({code(f'Kind.{kind.name}')})"),
            prose(description(Kind, kind.name)),
        )
        for kind in Kind
    ]
    return table(("Table", "Kind", "What it holds"), rows)


def _subclasses(model: type[Document]) -> set[type[Document]]:
    return {each for child in model.__subclasses__() for each in (child, *_subclasses(child))}


def _spellings() -> str:
    modules = {
        import_module(module.name).__name__
        for package in STORED
        for module in walk_packages(package.__path__, f"{package.__name__}.")
    }
    fields: dict[str, list[str]] = {}
    for model in _subclasses(Document):
        for name, field in model.model_fields.items():
            if field.alias and model.__module__ in modules:
                fields.setdefault(field.alias, []).append(f"{model.__name__}.{name}")
    rows = [(code(stored), codes(sorted(names))) for stored, names in sorted(fields.items())]
    return table(("Stored field", "In the code"), rows)


BLOCKS = {"item-kinds": _kinds, "stored-spellings": _spellings}
