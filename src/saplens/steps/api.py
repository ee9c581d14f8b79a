"""saplens.profile, and the DataFrames that show its result."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from saplens.reports import frames
from saplens.reports.summary import headline, problem_lines
from saplens.results import Run
from saplens.settings import Options
from saplens.steps.job import Job
from saplens.steps.pipeline import profile_tables


class Profile:
    """A run's results, masked as in the workbook."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def __repr__(self) -> str:
        return f"<Profile of {self.run.source}: {headline(self.run)}>"

    @cached_property
    def tables(self) -> pd.DataFrame:
        """A row per table, those that failed included."""
        return frames.tables(self.run)

    @cached_property
    def columns(self) -> pd.DataFrame:
        return frames.columns(self.run)

    @cached_property
    def values(self) -> pd.DataFrame:
        """Every value of a column with up to 1,000, else its most frequent ones."""
        return frames.values(self.run)

    @cached_property
    def patterns(self) -> pd.DataFrame:
        return frames.patterns(self.run)

    @cached_property
    def totals(self) -> pd.DataFrame:
        """Amounts per currency and quantities per unit."""
        return frames.totals(self.run)

    @cached_property
    def findings(self) -> pd.DataFrame:
        return frames.findings(self.run)

    def to_excel(self, path: str | Path) -> Path:
        from saplens.reports.workbook import write_workbook

        write_workbook(self.run, Path(path))
        return Path(path)


def profile(
    source: object,
    tables: str | Sequence[str] | None = None,
    dictionary: object = None,
    **options: Any,
) -> Profile:
    """Profile tables with SAP's dictionary. Writes nothing.

    `source` and `dictionary` are each a file, a folder of files named after their tables, a
    database URL, a pandas or Arrow table, or such tables by name. `tables` are names or patterns
    such as "VB*". `options` are the command line's, such as `client="100"` or `language="DE"`.
    """
    with Job(source, dictionary, Options.of(**options)) as job:
        run = profile_tables(job, job.select([tables] if isinstance(tables, str) else tables))
    for problem in problem_lines(run):
        warnings.warn(problem, stacklevel=2)
    return Profile(run)
