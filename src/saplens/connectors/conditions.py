"""A user's filter, split into fields, texts and the SQL between them.

Fields are then spelled as the source spells them, and texts are quoted by the dialect, so that
one filter serves every source and cannot grow into a second statement. No message repeats a value.
"""

import re
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import Literal, NamedTuple

from saplens.definitions import find_name
from saplens.errors import SaplensError, closest

TOKEN = re.compile(
    r"""\s*(?:
      [Nn]?'(?P<text>(?:[^']|'')*)'
    | (?P<quoted>"(?:[^"]|"")+"|`[^`]+`|\[[^\]]+\])
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?!\w))
    | (?P<word>(?<![\w)])/\w+/\w+|\w[\w\#]*)
    | (?P<sign>(?!--|/\*)(?:<>|!=|<=|>=|==|\|\||::|!?~\*?|[-+*/%=<>(),]))
    )""",
    re.VERBOSE,
)
RESERVED = re.compile(
    "AND|OR|NOT|IN|IS|NULL|LIKE|ILIKE|RLIKE|GLOB|SIMILAR|TO|ESCAPE|BETWEEN|TRUE|FALSE|DISTINCT"
    "|CASE|WHEN|THEN|ELSE|END|AS|FROM|FOR"
)
UNRESERVED = re.compile(
    "CURRENT_DATE|CURRENT_TIMESTAMP|SYSDATE|YEAR|MONTH|DAY|LEADING|TRAILING|BOTH|PRECISION"
)
COMPARISON = re.compile("[=<>!~]+|IN|IS|NOT|I?LIKE|BETWEEN")
EXAMPLE = "Write one condition on the table's fields, such as \"GJAHR = '2024'\"."


class Token(NamedTuple):
    kind: Literal["field", "text", "sql"]
    value: str

    def hidden(self, placeholder: str) -> "Token":
        is_value = self.kind == "text" or self.value[0] in "0123456789."
        return Token("text", placeholder) if is_value and self.kind != "field" else self


class _Piece(NamedTuple):
    group: str
    value: str


def parse(
    condition: str, table: str, fields: Collection[str], withheld: Collection[str] = ()
) -> tuple[Token, ...]:
    pieces = list(_pieces(condition))
    depths = list(accumulate((p == ("sign", "(")) - (p == ("sign", ")")) for p in pieces))
    if not depths or min(depths) < 0 or depths[-1]:
        raise SaplensError(f"The filter is empty, or its parentheses don't pair up. {EXAMPLE}")
    edge = _Piece("sign", "")
    tokens = []
    for before, piece, after in zip([edge, *pieces], pieces, [*pieces[1:], edge], strict=False):
        if piece.group == "text":
            tokens.append(Token("text", piece.value.replace("''", "'")))
        elif _is_sql(before, piece, after, fields):
            tokens.append(Token("sql", piece.value))
        else:
            name = piece.value[1:-1].replace('""', '"') if piece.group == "quoted" else piece.value
            if secret := find_name(name, withheld):
                raise SaplensError(f"{table}-{secret} holds password hashes: no filter may use it.")
            if not (field := find_name(name, fields)):
                raise _unknown(table, name, after, fields)
            tokens.append(Token("field", field))
    return tuple(tokens)


def _pieces(condition: str) -> Iterator[_Piece]:
    position, end = 0, len(condition.rstrip())
    while position < end:
        match = TOKEN.match(condition, position)
        if not match or not match.lastgroup:
            raise SaplensError(
                f"The filter cannot be read after character {position}: look for an open or "
                f"typographic quote, a semicolon, a comment or a table's name. {EXAMPLE}"
            )
        yield _Piece(match.lastgroup, match[match.lastgroup])
        position = match.end()


def _is_sql(before: _Piece, piece: _Piece, after: _Piece, fields: Collection[str]) -> bool:
    if piece.group != "word":
        return piece.group != "quoted"
    word = piece.value.upper()
    if word == "SELECT" or (word == "FROM" and before == ("sign", "(")):
        raise SaplensError(f"A filter cannot hold a query. {EXAMPLE}")
    is_type = before.group != "text" and before.value.upper() in ("AS", "::")
    is_typed_text = after.group == "text" and word in ("DATE", "TIME", "TIMESTAMP", "INTERVAL")
    if RESERVED.fullmatch(word) or after == ("sign", "(") or is_type or is_typed_text:
        return True
    return bool(UNRESERVED.fullmatch(word)) and not find_name(word, fields)


def _unknown(table: str, name: str, after: _Piece, fields: Collection[str]) -> SaplensError:
    """Only a word before a comparison is surely meant as a field; any other may be a value."""
    if after.group != "text" and COMPARISON.fullmatch(after.value.upper()):
        return SaplensError(f"The filter names {name}, which {table} lacks.{closest(name, fields)}")
    return SaplensError(
        f"The filter holds a word that is no field of {table}. "
        f"Put text in single quotes.{closest(name, fields)}"
    )
