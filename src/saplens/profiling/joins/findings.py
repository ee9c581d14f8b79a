"""What is wrong with a measured join, in words."""

from collections.abc import Iterator

from saplens.results import Finding, Join, Severity

ORPHANS, LEADING_ZEROS, FAN_OUT = CHECKS = ("orphans", "leading_zeros", "fan_out")


def join_findings(join: Join, loose_examples: tuple[str, ...] = ()) -> Iterator[Finding]:
    def finding(check: str, count: int, message: str, examples: tuple[str, ...] = ()) -> Finding:
        return Finding(join.child, join.field, check, Severity.WARNING, count, message, examples)

    if not (counts := join.counts):
        return
    if join.orphans:
        message = f"No match in {join.parent}: an inner join drops these rows."
        yield finding(ORPHANS, join.orphans, message, join.examples)
    if counts.zeros_ignored:
        message = f"These rows match {join.parent} only when leading zeros are ignored."
        yield finding(LEADING_ZEROS, counts.zeros_ignored, message, loose_examples)
    if counts.multiplied:
        message = (
            f"Joining {join.parent} turns {counts.matched:,} rows into {counts.joined:,},"
            f" because {cause_of_fan_out(join)}."
        )
        yield finding(FAN_OUT, counts.multiplied, message)


def cause_of_fan_out(join: Join) -> str:
    if join.open_key:
        return f"its key also holds {' and '.join(join.open_key)}"
    return f"it has several rows per {' and '.join(pair.parent for pair in join.pairs)}"
