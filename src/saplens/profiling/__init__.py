"""From counts of values to statistics, findings, keys and joins."""
