"""Spark's SQL, as far as SQLAlchemy must know it to write queries."""

import re
from typing import Any

from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import GenericTypeCompiler, IdentifierPreparer, SQLCompiler


class _Compiler(SQLCompiler):
    def render_literal_value(self, value: Any, type_: Any) -> str:
        """Spark escapes with backslashes, and would replace ${...} even inside a text."""
        if not isinstance(value, str):
            return super().render_literal_value(value, type_)
        return "'" + re.sub(r"[\\'$]", lambda match: f"\\u{ord(match[0]):04x}", value) + "'"


class _Types(GenericTypeCompiler):
    def visit_VARCHAR(self, *_: Any, **__: Any) -> str:
        return "STRING"

    def visit_FLOAT(self, *_: Any, **__: Any) -> str:
        return "DOUBLE"


class _Names(IdentifierPreparer):
    def __init__(self, dialect: DefaultDialect) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")

    def quote_schema(self, schema: str) -> str:
        return ".".join(map(self.quote_identifier, schema.split(".")))  # catalogue.database


class SparkSql(DefaultDialect):
    name = "spark"
    supports_native_boolean = True
    statement_compiler = _Compiler
    type_compiler_cls = _Types
    preparer = _Names  # type: ignore[assignment]
