"""The tables that rules may read, with their fields as values to compare."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property

import pyarrow as pa
from sqlalchemy import FromClause

from saplens.engine.dataset import Dataset
from saplens.errors import SaplensError
from saplens.results import ColumnProfile, TableProfile
from saplens.rules.expressions import BLANK, SPACE, Type, Value
from saplens.sap.conversion import Kind
from saplens.sap.definitions import CLIENT_FIELDS, client_field, find_name
from saplens.sap.meaning import DATES, Category
from saplens.session import Session
from saplens.sql.templates import AS_TEXT, Expression, as_decimal

FIGURES = (Category.AMOUNT, Category.QUANTITY)
MOST_PLACES = 6  # of a number that a database holds as a double


class SkippedError(SaplensError):
    """The data at hand cannot answer a rule."""


class RuleTable:
    """A table's rows, and its profile if the run has one for exactly these rows."""

    def __init__(
        self,
        session: Session,
        dataset: Dataset,
        profile: TableProfile | None,
        wanted: Collection[str],
    ) -> None:
        self.name, self.dataset, self.profile = dataset.table, dataset, profile
        self._session, self._wanted = session, wanted
        self._found: dict[str, str | None] = {}
        self.client = client_field(self.name, dataset.definition, dataset.conversions)

    @cached_property
    def key(self) -> list[str]:
        """Empty unless the table has all of it. Exports from SAP GUI leave out the client."""
        defined = self.dataset.definition
        key = [name for name in defined.key if name != defined.client_field] if defined else []
        has_all = key and all(name in self.dataset.conversions for name in key)
        return [*filter(None, [self.client]), *key] if has_all else []

    def find(self, name: str) -> str | None:
        """The column for a field's name or, in a file with labels, for its header."""
        if name not in self._found:
            self._found[name] = find_name(name, self.dataset.fields) or self._other_names.get(name)
        return self._found[name]

    @cached_property
    def _other_names(self) -> dict[str, str]:
        meanings = [(field, self.dataset.meaning(field)) for field in self.dataset.fields[::-1]]
        return {n.upper(): field for field, m in meanings for n in (m.sap_field, m.header) if n}

    def column(self, field: str) -> ColumnProfile | None:
        return self.profile.column(field) if self.profile else None

    def is_masked(self, field: str) -> bool:
        """Without a profile, every field is that its meaning does not vouch for."""
        if column := self.column(field):
            return bool(column.masked)
        return self._session.masking.may_mask(self.name, field, self.dataset.meaning(field))

    def is_masked_on_request(self, field: str) -> bool:
        return bool(self._session.masking.requested(self.name, field, self.dataset.meaning(field)))

    def is_empty(self, field: str) -> bool:
        """Known to be initial in every row, so that no query needs to read it."""
        column = self.column(field)
        return column is not None and not column.filled

    def only_value(self, field: str) -> str | None:
        column = self.column(field)
        is_constant = column and len(column.values) == column.distinct == 1 and not column.nulls
        return column.values.values[0] if column and is_constant else None

    def is_unique(self, fields: Collection[str], per_client: bool) -> bool:
        """Known to have at most one row for any values of these fields."""
        has_one_client = per_client or not self.client or self.only_value(self.client) is not None
        if not self.profile or not self.key or not set(self.key) <= {*fields, self.client}:
            return False
        if not has_one_client or self.profile.sampled:
            return False
        return not any(each.check.endswith("_key") for each in self.profile.findings)

    def check_readable(self, field: str) -> None:
        """Refuse a column that would make good rows look bad."""
        place, column = f"{self.name}-{field}", self.column(field)
        if reason := self.dataset.read_info.unreliable.get(field):
            raise SkippedError(f"{place} cannot be trusted. {reason}")
        meaning = self.dataset.meaning(field)
        if not column or not column.filled:
            return
        if (
            column.kind is Kind.TEXT
            and meaning.sap_field
            and meaning.category in (*FIGURES, *DATES)
        ):
            raise SkippedError(f"{place} could only be read as text.")
        codes = column.definition.fixed_values if column.definition else ()
        others = (n for value, n in column.values if not any(c.covers(value) for c in codes))
        if codes and 2 * (sum(others) - column.initial) >= column.filled:
            raise SkippedError(f"{place} holds other codes than SAP stores.")

    @cached_property
    def fields_read(self) -> list[str]:
        """The same for all rules, since a copy that is too large for memory writes them out."""
        fields = {*filter(None, map(self.find, self._wanted)), *self.key, self.client}
        read = [field for field in self.dataset.fields if field in fields]
        filled = [field for field in read if not self.is_empty(field)]
        return filled or self.dataset.fields[:1]

    def relation(self, *computed: str) -> FromClause:
        return self.dataset.relation([*self.fields_read, *dict.fromkeys(computed)]).alias()

    def value(self, rows: FromClause, field: str, name: str = "") -> Value:
        """NULL reads as SAP's initial value, but text that is no number stays NULL.

        `name` is that of the field's column in `rows`, if it has another there.
        """
        conversion, column = self.dataset.conversions[field], self.column(field)
        kind, declared = conversion.kind, conversion.definition
        if kind.is_text:
            is_padded = declared and (kind is Kind.DIGITS or declared.conversion_exit == "ALPHA")
            value = Value(
                BLANK.sql,
                Type.DATE if kind is Kind.DATE else Type.TEXT,
                blank=conversion.initial or SPACE,
                width=declared.length if declared and is_padded else 0,
            )
        else:
            value = Value(BLANK.sql, Type.TEXT if kind is Kind.TIMESTAMP else Type.NUMBER)
        if self.is_empty(field):
            return replace(value, sql=value.initial)
        sql: Expression = rows.c[name or field]
        sql = AS_TEXT(sql) if kind is Kind.TIMESTAMP else sql
        delivered = self.dataset.delivered_types[field]
        if self.dataset.in_place and kind is Kind.NUMBER and pa.types.is_floating(delivered):
            sql = as_decimal(sql, delivered, MOST_PLACES)  # or no sum would be exactly zero
        value = replace(value, sql=sql)
        keeps_nulls = column and (not column.nulls or (column.invalid and value.is_number))
        return value if keeps_nulls else value.or_initial()


class RuleTables:
    """Finds the tables that rules name, and reads each once."""

    def __init__(
        self,
        session: Session,
        profiles: Sequence[TableProfile],
        may_look_up: Callable[[str, str], bool],
    ) -> None:
        """`may_look_up` says whether a table's rules may read another table, beyond the run."""
        self._session, self._profiles, self._may_look_up = session, profiles, may_look_up
        self._wanted: defaultdict[str, set[str]] = defaultdict(set)
        self._tables: dict[tuple[str, bool], RuleTable] = {}
        self._named: defaultdict[str, list[TableProfile]] = defaultdict(list)
        for each in profiles:
            if each.definition and each.definition.standard:
                self._named[each.definition.standard].append(each)

    def named(self, table: str) -> list[TableProfile]:
        """The run's tables that have this name, or are this standard table under another."""
        name = find_name(table, [each.name for each in self._profiles])
        exact = [each for each in self._profiles if each.name == name]
        return [*exact, *(each for each in self._named[table] if each.name != name)]

    def want(self, table: str, field: str) -> None:
        """Announce a field, before any table is read."""
        for name in (table, *(each.name for each in self.named(table))):
            self._wanted[name].add(field)

    def profiled(self, profile: TableProfile) -> RuleTable:
        if (key := (profile.name, True)) not in self._tables:
            dataset, wanted = self._session.dataset(profile.name), self._wanted[profile.name]
            self._tables[key] = RuleTable(self._session, dataset, profile, wanted)
        return self._tables[key]

    def related(
        self, own: RuleTable, table: str, on: Collection[str], *, in_run_only: bool
    ) -> RuleTable:
        """All rows of `table` that a row of `own` may meet, where the fields `on` are equal."""
        found = self.named(table)
        if len(found) > 1 and not find_name(table, [found[0].name]):
            raise SkippedError(f"Both {found[0].name} and {found[1].name} are {table}.")
        name = found[0].name if found else self._session.source.find(table)
        if found and self._has_all_matches(own, self.profiled(found[0]), on):
            related = self.profiled(found[0])
        elif name and self._may_look_up(own.name, name) and (found or not in_run_only):
            related = self._whole(name, table)
        elif found:
            raise SkippedError(f"It needs all of {name}, which a filter or sample cut short.")
        else:
            raise SkippedError(f"It needs {table}, which is not among the run's tables.")
        if not related.dataset.rows:
            raise SkippedError(f"It needs {name}, which has no rows.")
        return related

    def _has_all_matches(self, own: RuleTable, other: RuleTable, on: Collection[str]) -> bool:
        """A filter does no harm if both tables have it, and it names only fields of the join."""
        condition, read = self._session.options.condition, other.dataset.read_info
        own_read, joining = own.dataset.read_info, {*on, own.client}
        if read.sampled or not read.filtered_by:
            return not read.sampled
        if read.recent != own_read.recent:
            return False
        # --since chose the items by these very headers. In place, it lets older ones through.
        has_own_headers = read.recent and {*own_read.filtered_by} <= joining
        if has_own_headers and not condition(other.name) and not own.dataset.in_place:
            return True
        return condition(own.name) == condition(other.name) and {*read.filtered_by} <= joining

    def _whole(self, name: str, table: str) -> RuleTable:
        if (key := (name, False)) not in self._tables:
            wanted = sorted(self._wanted[table])
            try:
                dataset = self._session.dataset(name, [*CLIENT_FIELDS, *wanted])
            except SaplensError as error:
                raise SkippedError(f"It needs {name}, which is out of reach. {error}") from None
            self._tables[key] = RuleTable(self._session, dataset, None, wanted)
        return self._tables[key]
