"""Small SAP systems, written out table by table."""

import pyarrow as pa

import saplens

TYPES = {"MANDT": "CLNT 3", "SPRAS": "LANG 1", "GJAHR": "NUMC 4", "WAERS": "CUKY 5"}


class System:
    def __init__(self):
        self.tables = {}
        self.dictionary = {"DD03L": [], "DD08L": [], "DD05S": []}

    def table(self, name, header, *rows, stored=True):
        """A field is [*]NAME[:ELEMENT][>TABLE-FIELD]: * marks the key, > an amount's currency."""
        names = []
        for position, word in enumerate(header.split(), 1):
            typed, _, reference = word.lstrip("*").partition(">")
            names.append(typed.split(":")[0])
            datatype, length = ("CURR 13" if reference else TYPES.get(names[-1], "CHAR 10")).split()
            self.dictionary["DD03L"].append(
                {
                    "TABNAME": name,
                    "FIELDNAME": names[-1],
                    "POSITION": f"{position:04}",
                    "KEYFLAG": "X" if word[0] == "*" else "",
                    "ROLLNAME": typed.split(":")[-1],
                    "DATATYPE": datatype,
                    "LENG": length,
                    "DECIMALS": "2" if reference else "0",
                    "REFTABLE": reference.partition("-")[0],
                    "REFFIELD": reference.partition("-")[2],
                }
            )
        if stored:
            cells = [row.split(",") for row in rows]
            columns = (pa.array([row[n] for row in cells], pa.string()) for n in range(len(names)))
            self.tables[name] = pa.table(list(columns), names)
        return self

    def check(self, field, check_table, parts, kind="REF"):
        """`field` is TABLE-FIELD, and each part is FIELD, TABLE-FIELD, * or a 'constant'."""
        table, name = field.split("-")
        key = {"TABNAME": table, "FIELDNAME": name}
        self.dictionary["DD08L"].append(key | {"CHECKTABLE": check_table, "FRKART": kind})
        for position, part in enumerate(parts.split(), 1):
            source, _, source_field = (f"{table}-{part}" if part.isalnum() else part).partition("-")
            row = {"PRIMPOS": f"{position:04}", "FORTABLE": source, "FORKEY": source_field}
            self.dictionary["DD05S"].insert(0, key | row)
        return self

    def profile(self, tables=None, **options):
        dictionary = {n: pa.Table.from_pylist(rows) for n, rows in self.dictionary.items() if rows}
        dictionary["TCURX"] = pa.table({"CURRKEY": ["JPY"], "CURRDEC": [0]})
        return saplens.profile(self.tables, tables, dictionary, **options)


def join_of(profile, child, parent):
    (join,) = (j for j in profile.run.joins if (j.child, j.parent) == (child, parent))
    return join


def ends(profile):
    return {(join.child, join.parent) for join in profile.run.joins}
