"""Tiny dictionaries for tests."""

import pyarrow as pa

import saplens


def dd03l(table, **fields):
    """From specs such as "*CLNT 3" (a key field) or "CURR 13 2 WAERS"."""
    rows = []
    for position, (name, spec) in enumerate(fields.items(), 1):
        datatype, length, decimals, reference, *_ = [*spec.lstrip("*").split(), "0", "", ""]
        rows.append(
            {
                "TABNAME": table,
                "FIELDNAME": name,
                "POSITION": f"{position:04}",
                "KEYFLAG": "X" if spec.startswith("*") else " ",
                "DATATYPE": datatype,
                "LENG": length,
                "DECIMALS": decimals,
                "DOMNAME": name,
                "REFTABLE": table,
                "REFFIELD": reference,
            }
        )
    return {"DD03L": pa.Table.from_pylist(rows)}


def column_of(values, spec=None, **options):
    """The profile of one column, with or without a declared type."""
    dictionary = dd03l("T", F=spec) if spec else None
    profile = saplens.profile({"T": pa.table({"F": values})}, dictionary=dictionary, **options)
    return profile.run.tables[0].columns[0]
