"""The SQL of a staging model. The conversions themselves are in macros.sql."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import fill

from saplens.profiling.joins.currency import UnitSource
from saplens.reports.export.jinja import call, literal
from saplens.reports.mapping.design import ColumnDesign, TableDesign
from saplens.reports.mapping.targets import CURRENCY_PLACES, Base, Rule
from saplens.results import Join

SOURCE = "sap"
TCURX = "TCURX"
OWN = "t"  # the alias of the model's own table, in macros.sql too

MACROS = {
    Rule.NONE: "sap_field",
    Rule.KEY: "sap_key",
    Rule.TEXT: "sap_text",
    Rule.CHECKBOX: "sap_checkbox",
    Rule.DATE: "sap_date",
    Rule.TIME: "sap_time",
}


@dataclass
class Lookup:
    """A parent table that the model joins on its way to a currency."""

    join: Join
    alias: str
    child: str
    fields: list[str] = field(default_factory=list)


class Model:
    """`sources` gives the name in dbt of each table."""

    def __init__(self, table: TableDesign, sources: Mapping[str, str]) -> None:
        self._table = table
        self._sources = sources
        self._fields = [column.field for column in table.kept]
        self._lookups: dict[tuple[Join, ...], Lookup] = {}
        self._currencies: dict[tuple[str, str], str] = {}
        self._selected = [f'{self._expression(each)} as "{each.name}"' for each in table.kept]

    @property
    def sql(self) -> str:
        table, client = self._table.profile, self._table.client_field
        key = list(table.definition.key if table.definition else ())
        key = key if all(map(table.column, key)) else []
        fields = [*self._fields, *filter(None, [client])]
        others = [name for name in dict.fromkeys(fields) if name not in key]
        lines = [
            "select\n    " + ",\n    ".join(self._selected),
            f"from {self._call('sap_rows', table.name, key, others)} as {OWN}",
            *map(self._join, self._lookups.values()),
            *(
                self._call("sap_join_tcurx", TCURX, alias, *currency)
                for currency, alias in self._currencies.items()
            ),
            call("sap_client_filter", client) if client else "",
        ]
        return "\n".join(filter(None, lines)) + "\n"

    def _expression(self, column: ColumnDesign) -> str:
        target, definition = column.target, column.profile.definition
        if target.rule in MACROS:
            return call(MACROS[target.rule], column.field)
        if target.rule is Rule.DIGITS and definition:
            return call("sap_digits", column.field, definition.length)
        if target.currency and definition:
            currency = target.currency.field, self._holder_of(target.currency)
            tcurx = self._currencies.setdefault(currency, f"tcurx{len(self._currencies) + 1}")
            arguments = column.field, target.type, definition.decimals, tcurx
            parent = currency if target.currency.path else ()
            extra_places = target.scale - CURRENCY_PLACES
            return call("sap_amount", *arguments, parent=parent, extra_places=extra_places)
        sql_type = "double precision" if target.base is Base.DOUBLE else target.type
        return call("sap_number", column.field, sql_type)

    def _holder_of(self, currency: UnitSource) -> str:
        """Join what leads to a currency, each table once. Returns the last one's alias."""
        alias, fields = OWN, self._fields
        for steps, join in enumerate(currency.path, 1):
            fields += [pair.child for pair in join.pairs]
            new = Lookup(join, f"parent{len(self._lookups) + 1}", alias)
            lookup = self._lookups.setdefault(currency.path[:steps], new)
            alias, fields = lookup.alias, lookup.fields
        fields.append(currency.field)
        return alias

    def _join(self, lookup: Lookup) -> str:
        join = lookup.join
        on = {pair.parent: pair.child for pair in join.pairs}
        constants = {each.parent: each.value for each in join.constants}
        fields, key = list(dict.fromkeys(lookup.fields)), [*on, *constants, *join.open_key]
        arguments = lookup.alias, lookup.child, on, fields, key, *filter(None, [constants])
        return self._call("sap_join", join.parent, *arguments)

    def _call(self, macro: str, table: str, *arguments: object) -> str:
        source = f"source({literal(SOURCE)}, {literal(self._sources[table])})"
        lines = "".join(f",\n    {_wrapped(argument)}" for argument in arguments)
        return f"{{{{ {macro}(\n    {source}{lines}\n) }}}}"


def tables_read(table: TableDesign) -> list[str]:
    currencies = [each.target.currency for each in table.kept if each.target.currency]
    parents = [join.parent for currency in currencies for join in currency.path]
    return [table.profile.name, *parents, *([TCURX] if currencies else [])]


def _wrapped(argument: object) -> str:
    """A long list over several lines. Spaces inside its names are no place to break."""
    if not isinstance(argument, list):
        return literal(argument)
    items = ", ".join(literal(item).replace(" ", "\0") for item in argument)
    lines = fill(
        items, 92, subsequent_indent=" " * 5, break_long_words=False, break_on_hyphens=False
    )
    return "[" + lines.replace("\0", " ") + "]"
