"""The built-in catalogue of standard tables and fields. data/README.md describes its files."""

import csv
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from saplens.sap.definitions import FieldDefinition, FixedValue, TableDefinition, name_key
from saplens.sap.meaning import Category

DATA = Path(__file__).with_name("data")
BUILT_IN = "the built-in catalogue"
TYPE = re.compile(r"(\w+)(?:\((\d+)(?:,(\d+))?\))?")
TABLE_START = re.compile(r"\n(?=\[\w+\]\n)")
CHECKBOX = "XFELD"
FIRST_LANGUAGES = ("en", "cds", "de")  # where a label means different fields, these decide

FieldEntry = Mapping[str, str]  # a row of fields.csv

ACCENTS = re.compile("[\u0300-\u036f\u064b-\u0652]")  # not the marks of Japanese and Thai
OTHER_LETTERS = {"ı": "i", "ł": "l", "đ": "d", "ø": "o", "æ": "ae", "œ": "oe", "°": "o"}  # N° is Nº
LETTERS = re.compile(r"(?:[^\W\d_]|[\u0e31-\u0e4e])+")  # Thai vowels are marks
CAMEL_CASE = re.compile(r"(?<=l)(?=U)|(?<=U)(?=Ull)")


@dataclass(frozen=True, eq=False)
class StandardTable:
    name: str
    text: str  # its part of a file, parsed on first use: most runs need few of the tables

    @cached_property
    def stored(self) -> Mapping[str, Any]:
        return tomllib.loads(self.text)[self.name]

    @cached_property
    def fields(self) -> dict[str, int]:
        """The table's fields, with their positions."""
        return {name: place for place, name in enumerate(self.stored["fields"].split(), 1)}

    @cached_property
    def key(self) -> list[str]:
        return self.stored["key"].split()

    @cached_property
    def own_key(self) -> list[str]:
        """The key without the client, which exports from SAP GUI leave out."""
        return [name for name in self.key if category(name) is not Category.CLIENT] or self.key

    @property
    def privacy(self) -> Literal["", "personnel", "organisation"]:
        return self.stored.get("privacy", "")

    @cached_property
    def units(self) -> dict[str, tuple[str, str]]:
        """For each amount and quantity, the table and the field of its currency or unit."""
        places: dict[str, tuple[str, str]] = {}
        for place, names in self.stored.get("units", {}).items():
            holder, _, field = place.rpartition("-")
            places |= dict.fromkeys(names.split(), (holder or self.name, field))
        return places

    def entry(self, field: str) -> FieldEntry:
        entry = {**_general(field), **self.stored.get("overrides", {}).get(field, {})}
        lookup = self.stored.get("lookups", {}).get(field, entry["lookup"])
        is_itself = lookup == self.name and field in self.key
        return {**entry, "lookup": "" if is_itself else lookup}

    def definition(self, language: str = "EN") -> TableDefinition:
        fields = tuple(definition(name, self, language) for name in self.fields)
        return TableDefinition(
            self.name,
            fields,
            self.stored["description"],
            delivery_class=self.stored["class"],
            standard=self.name,
            in_dictionary=False,
        )


@cache
def tables() -> dict[str, StandardTable]:
    texts = (path.read_text(encoding="utf-8") for path in sorted((DATA / "tables").glob("*.toml")))
    parts = (part for text in texts for part in TABLE_START.split(text) if part.startswith("["))
    return {(name := part[1 : part.index("]")]): StandardTable(name, part) for part in parts}


def table(name: str) -> StandardTable | None:
    return tables().get(name_key(name))


def field_named(name: str) -> str | None:
    """SAP's spelling of a standard field's name."""
    key = name_key(name)
    return key if key in _lines() else _namespace_fields().get(key)


def category(field: str, within: StandardTable | None = None) -> Category:
    return Category(_entry(field, within)["meaning"])


@cache
def definition(
    field: str, within: StandardTable | None = None, language: str = "EN"
) -> FieldDefinition:
    entry = _entry(field, within)
    parsed = TYPE.fullmatch(entry["type"])
    assert parsed
    datatype, length, decimals = parsed.groups("0")
    domain = CHECKBOX if entry["meaning"] == Category.FLAG else entry["domain"]
    values = _toml(DATA / "domains.toml").get(domain, {}) if entry["domain"] else {}
    found = FieldDefinition(
        field,
        datatype,
        int(length),
        int(decimals),
        label=business_name(field, language) or entry["label"],
        domain=domain,
        check_table=entry["lookup"].partition("(")[0],
        conversion_exit=entry["conversion"],
        fixed_values=tuple(FixedValue(low, text=text) for low, text in values.items()),
    )
    if within and field in within.fields:
        holder, unit = within.units.get(field, ("", ""))
        found = replace(
            found,
            position=within.fields[field],
            key=field in within.key,
            reference_table=holder,
            reference_field=unit,
        )
    supplied = {"key": found.key, "lookup": found.check_table, "values": found.fixed_values}
    return replace(found, built_in=("label", "type", *(n for n, has in supplied.items() if has)))


def business_name(field: str, language: str) -> str:
    """A field's name in a language other than English, if the catalogue has one."""
    code = language.lower()
    is_foreign = code != "en" and code in label_languages()
    return labels(code).get(field, [""])[0] if is_foreign else ""


@lru_cache(maxsize=2**16)
def fields_labelled(header: str, among: tuple[str, ...] | None = None) -> list[tuple[str, str]]:
    """Each language and field that has this label or CDS name, the likeliest first."""
    key = squeezed(header)
    return [
        (language, field)
        for language in among or label_languages()
        if key and key in _label_keys(language)[0]
        for field, line in zip(labels(language), _label_keys(language)[1], strict=False)
        if f"|{key}|" in line
    ]


@cache
def label_languages() -> list[str]:
    others = sorted(path.stem for path in (DATA / "labels").glob("*.txt"))
    return list(dict.fromkeys([*FIRST_LANGUAGES, *others]))


@cache
def labels(language: str) -> dict[str, list[str]]:
    lines = (line.partition(": ") for line in _label_text(language).splitlines())
    return {field: texts.split(" | ") for field, _, texts in lines}


def element_category(name: str) -> Category | None:
    """The category of a data element or a domain."""
    return _elements().get(name)


@cache
def listed(name: str) -> frozenset[str]:
    """One of the lists of names in lists.toml."""
    return frozenset(lists()[name].split())


@cache
def lists() -> dict[str, Any]:
    return _toml(DATA / "lists.toml")


def field_names() -> list[str]:
    return list(_lines())[1:]


def _entry(field: str, within: StandardTable | None) -> FieldEntry:
    return within.entry(field) if within and field in within.fields else _general(field)


@cache
def _general(field: str) -> FieldEntry:
    return next(csv.DictReader([_lines()["field"], _lines()[field]]))


@cache
def _lines() -> dict[str, str]:
    """The lines of fields.csv by their first cell, including the header."""
    lines = (DATA / "fields.csv").read_text(encoding="utf-8").splitlines()
    return {line.partition(",")[0]: line for line in lines}


@cache
def _namespace_fields() -> dict[str, str]:
    return {name_key(name): name for name in _lines() if name[0] in "/_"}


@cache
def _label_keys(language: str) -> tuple[frozenset[str], list[str]]:
    """A language's normalised labels, as a set and per line. One by one would be far slower."""
    text = squeezed(re.sub(r"(?m)^\S+: ", "", _label_text(language)), keep=r"|\n")
    return frozenset(re.split(r"[|\n]", text)), f"|{text}|".replace("\n", "|\n|").split("\n")


@cache
def _elements() -> dict[str, Category]:
    stored = _toml(DATA / "elements.toml")
    return {name: Category(meaning) for meaning, names in stored.items() for name in names.split()}


def _label_text(language: str) -> str:
    return (DATA / "labels" / f"{language}.txt").read_text(encoding="utf-8")


@cache
def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def folded(text: str) -> str:
    """The text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    text = ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    for letter, plain in OTHER_LETTERS.items():
        text = text.replace(letter, plain)
    return unicodedata.normalize("NFC", text)


def squeezed(text: str, keep: str = "") -> str:
    """Folded, and without spaces or punctuation other than `keep`."""
    return re.sub(rf"[^\w\u0e31-\u0e4e{keep}]+", "", folded(text)).replace("_", "")


def words_of(header: str) -> list[str]:
    """Folded words. Digits, punctuation and CamelCase part them."""
    cases = "".join("U" if c.isupper() else "l" if c.islower() else " " for c in header)
    cuts = [0, *(cut.start() for cut in CAMEL_CASE.finditer(cases)), len(header)]
    parts = (header[start:end] for start, end in pairwise(cuts))
    return LETTERS.findall(folded(" ".join(parts)))
