"""Materials, whose descriptions fall into one topic for each material group."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from saplens.demo.client import USERS, Client, chance, dates, draw, formatted, lines_of, look_up
from saplens.demo.storage import Array, Rows

# A description takes one word from each of its group's three lists, written English/German.
_WORDS = {
    "FAST": (
        "Steel/Stahl Brass/Messing Galvanised/Zink",
        "bolt/Bolzen screw/Schraube nut/Mutter rivet/Niete",
        "metric/metrisch threaded/Gewinde hexagon/Sechskant",
    ),
    "ELEC": (
        "Copper/Kupfer Digital/Digital Industrial/Industrie",
        "cable/Kabel relay/Relais sensor/Sensor switch/Schalter",
        "shielded/geschirmt insulated/isoliert 230V/230V",
    ),
    "PUMP": (
        "Hydraulic/Hydraulik Vacuum/Vakuum Water/Wasser",
        "pump/Pumpe valve/Ventil filter/Filter cylinder/Zylinder",
        "flanged/geflanscht sealed/dicht pressurised/druckfest",
    ),
    "COAT": (
        "Acrylic/Acryl Epoxy/Epoxid Silicone/Silikon",
        "paint/Farbe primer/Grundierung varnish/Lack resin/Harz",
        "matt/matt glossy/glänzend green/grün",
    ),
}
_UNIT_OF_GROUP = {"FAST": "KG", "ELEC": "ST", "PUMP": "ST", "COAT": "L"}
_TYPICAL_EUROS = {"FAST": 12, "ELEC": 45, "PUMP": 320, "COAT": 25}
_OLD_SYSTEM_CLOSED_ON = -1065


@dataclass(frozen=True)
class Materials:
    """What sales documents need to know of their materials."""

    day: Array
    number: Array
    group: Array
    unit: Array
    euros: Array


def draw_materials(client: Client) -> Materials:
    """The client's materials, oldest first."""
    random = client.random("materials")
    day = client.creation_days(1100, history=1100)
    group = random.choice(list(_WORDS), len(day))
    return Materials(
        day=day,
        number=400001 + np.arange(len(day)),
        group=group,
        unit=look_up(_UNIT_OF_GROUP, group),
        euros=look_up(_TYPICAL_EUROS, group) * random.lognormal(0, 0.4, len(day)),
    )


def material_tables(client: Client, materials: Materials) -> dict[str, Rows]:
    """The general data and descriptions of the materials."""
    random = client.random("material tables")
    size = len(materials.day)
    weight = random.lognormal(8, 1, size).astype(np.int64)
    old_number = formatted("OLD-{}", random.integers(10000, 100000, size))
    mara = {
        "MATNR": materials.number,
        "ERSDA": dates(materials.day),
        "ERNAM": random.choice(USERS, size),
        "LAEDA": client.change_dates(random, materials.day),
        "LVORM": chance(random, 0.04, size),
        "MTART": draw(random, {"FERT": 0.5, "HALB": 0.2, "HAWA": 0.3}, size),
        "MATKL": materials.group,
        "BISMT": np.where(materials.day < _OLD_SYSTEM_CLOSED_ON, old_number, ""),
        "MEINS": materials.unit,
        "BRGEW": (weight * random.uniform(1.02, 1.3, size)).astype(np.int64),
        "NTGEW": weight,
        "GEWEI": draw(random, {"KG": 0.8, "LB": 0.2}, size),
        "XCHPF": materials.group == "COAT",
    }
    return {"MARA": Rows(materials.day, mara), "MAKT": _descriptions(random, materials)}


def _descriptions(random: Generator, materials: Materials) -> Rows:
    texts = np.empty((len(materials.day), 2), object)
    for group, word_lists in _WORDS.items():
        members = materials.group == group
        words = [
            random.choice([pair.split("/") for pair in pairs.split()], members.sum()).ravel()
            for pairs in word_lists
        ]
        texts[members] = formatted("{} {} {}", *words).reshape(-1, 2)
    material, language = lines_of(np.full(len(texts), 2))
    text = texts.ravel().astype(str)
    return Rows(
        materials.day[material],
        {
            "MATNR": materials.number[material],
            "SPRAS": np.array(["E", "D"])[language],
            "MAKTX": text,
            "MAKTG": np.char.upper(text),
        },
    )
