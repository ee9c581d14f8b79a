"""Small help for messages in plain words."""

from collections.abc import Sequence


def counted(number: int, singular: str, plural: str = "") -> str:
    """1 row, 2,811 rows."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """A, B and 3 more."""
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
