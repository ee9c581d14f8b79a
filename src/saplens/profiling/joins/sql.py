"""A join as SQL for people to copy."""

from saplens.results import Join


def statement(join: Join) -> str:
    """A left join, so that the child's unset rows and orphans stay."""
    return (
        f"SELECT * FROM {_name(join.child)} c LEFT JOIN {_name(join.parent)} p"
        f" ON {condition(join, 'c', 'p')}"
    )


def condition(join: Join, child_alias: str, parent_alias: str) -> str:
    equal = [(pair.parent, f"{child_alias}.{_name(pair.child)}") for pair in join.pairs]
    equal += [(each.parent, _quoted(each.value or " ", "'")) for each in join.constants]
    return " AND ".join(f"{parent_alias}.{_name(field)} = {other}" for field, other in equal)


def _name(name: str) -> str:
    return _quoted(name, '"')


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote
