import numpy as np
import pyarrow as pa

import saplens


def references(source, **options):
    found = saplens.discover(source, **options).foreign_keys
    return {(row.child, row.field, row.parent): row for row in found.itertuples()}


def test_small_integers_need_a_telling_name():
    random = np.random.default_rng(0)
    orders = {
        "ID": np.arange(1, 301),
        "CUSTOMER_ID": random.integers(1, 2500, 300),
        "QUANTITY": random.integers(1, 50, 300),
        "CUSTOMER_CREDIT": np.zeros(300, int),
        "YEAR": random.integers(2020, 2026, 300),
        "CENTS": random.integers(1, 20_000, 300),
    }
    tables = {
        "ORDERS": pa.table(orders),
        "CUSTOMERS": pa.table({"ID": np.arange(2501)}),
        "EVENTS": pa.table({"ID": np.arange(1, 30_001)}),
    }
    assert set(references(tables)) == {("ORDERS", "CUSTOMER_ID", "CUSTOMERS")}


def test_distinctive_values_need_none_and_the_join_is_measured():
    parts = [f"P-{n:03}" for n in range(60)]
    partners = [f"{700_000 + n:010}" for n in range(60)]
    tables = {
        "PARTS": pa.table({"CODE": parts}),
        "PARTNERS": pa.table({"NO": partners}),
        "OTHERS": pa.table({"NO": partners[:10]}),
        "LINES": pa.table(
            {
                "WHAT": [*parts[:39], *parts[:39], "P-999", ""],
                "WHO": [int(each) for each in partners[:40] * 2],
                "HALF": [*parts[:20], *(f"Q{n}" for n in range(20))] * 2,
            }
        ),
    }
    found = references(tables)
    assert set(found) == {("LINES", "WHAT", "PARTS"), ("LINES", "WHO", "PARTNERS")}
    assert found["LINES", "WHAT", "PARTS"].examples == ("P-999",)
    assert found["LINES", "WHO", "PARTNERS"].zeros_ignored == 80


def test_empty_lines_do_not_hide_a_parent():
    numbers = [f"45000{n:05}" for n in range(30)]
    tables = {
        "EKKO": pa.table({"EBELN": [*numbers, "", ""], "KIND": ["F"] * 31 + ["G"]}),
        "EKPO": pa.table({"EBELN": numbers * 2, "KIND": ["L"] * 60}),
    }
    assert set(references(tables)) == {("EKPO", "EBELN", "EKKO")}


def test_the_demos_joins_are_found_without_its_dictionary(demo_tables):
    tables = {name: demo_tables[name] for name in ("VBAK", "VBAP", "KNA1", "MARA", "T001W")}
    found = references(tables, max_width=2)
    assert set(found) == {
        ("VBAP", "VBELN", "VBAK"),
        ("VBAP", "MATNR", "MARA"),
        ("VBAP", "WERKS", "T001W"),
        ("VBAK", "KUNNR", "KNA1"),
    }
    customers = found["VBAK", "KUNNR", "KNA1"]
    assert (customers.child_fields, customers.orphans) == (("MANDT", "KUNNR"), 5)


def test_what_the_dictionary_declares_is_not_offered_in_either_direction(demo_url):
    tables = ["/BIC/AZCUSTOMER", "KNA1", "TCURC", "USR02"]
    assert set(references(demo_url, tables=tables, max_width=2)) == {
        ("/BIC/AZCUSTOMER", "WAERS", "TCURC"),
        ("KNA1", "ERNAM", "USR02"),
    }
