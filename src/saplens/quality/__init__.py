"""Drift between runs, scorecards and Great Expectations suites."""
