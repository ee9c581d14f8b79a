"""The data elements of the demo system, and the fixed values of their domains."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple


@dataclass(frozen=True)
class Element:
    """A row of elements.csv. Without a domain, it stands for a directly typed field."""

    name: str
    domain: str
    datatype: str
    length: int
    decimals: int
    conversion: str
    value_table: str
    english: str
    german: str


class FixedValue(NamedTuple):
    """A value that a domain allows or, with `high`, an interval of them."""

    low: str
    english: str
    german: str
    high: str = ""


FIXED_VALUES = {
    "XFELD": (FixedValue("X", "Yes", "Ja"), FixedValue("", "No", "Nein")),
    "SHKZG": (FixedValue("S", "Debit", "Soll"), FixedValue("H", "Credit", "Haben")),
    "KOART": (
        FixedValue("A", "Assets", "Anlagen"),
        FixedValue("D", "Customers", "Debitoren"),
        FixedValue("K", "Vendors", "Kreditoren"),
        FixedValue("M", "Materials", "Material"),
        FixedValue("S", "General ledger", "Sachkonten"),
    ),
    "BSTAT": (
        FixedValue("", "Posted", "Gebucht"),
        FixedValue("V", "Parked", "Vorerfasst"),
    ),
    "MONAT": (FixedValue("01", "Posting period", "Buchungsperiode", high="16"),),
    "VBTYP": (
        FixedValue("B", "Quotation", "Angebot"),
        FixedValue("C", "Order", "Auftrag"),
        FixedValue("G", "Contract", "Kontrakt"),
        FixedValue("H", "Return", "Retoure"),
    ),
    "XUUSTYP": (FixedValue("A", "Dialog", "Dialog"), FixedValue("B", "System", "System")),
    "ZZCHANNEL": (
        FixedValue("", "Not recorded", "Nicht erfasst"),
        FixedValue("EDI", "Data interchange", "Datenaustausch"),
        FixedValue("TEL", "Telephone", "Telefon"),
        FixedValue("WEB", "Web shop", "Webshop"),
    ),
}


@cache
def elements() -> dict[str, Element]:
    """Every data element, by name."""
    text = files("saplens.demo").joinpath("elements.csv").read_text(encoding="utf-8")
    _header, *rows = csv.reader(text.splitlines())
    return {
        name: Element(name, domain, datatype, int(length), int(decimals), *rest)
        for name, domain, datatype, length, decimals, *rest in rows
    }
