"""SAP's dates and times are unchecked text; this tells the real ones."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

Days = npt.NDArray[np.datetime64]


def days_of(stored: pa.StringArray) -> Days:
    """Each YYYYMMDD as a day, and NaT for anything else."""
    number = _digits(stored, 8)
    year, month, day = number // 10_000, number // 100 % 100, number % 100
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    real = (year >= 1) & (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days, np.datetime64("NaT", "D"))


def is_time(stored: pa.StringArray) -> npt.NDArray[np.bool_]:
    """SAP accepts 240000 as the end of a day."""
    number = _digits(stored, 6)
    return (number >= 0) & (number <= 240_000) & (number // 100 % 100 < 60) & (number % 100 < 60)


def _digits(stored: pa.StringArray, length: int) -> npt.NDArray[np.int64]:
    """The number that text of so many digits spells, else -1."""
    fits = pc.and_(pc.ascii_is_decimal(stored), pc.equal(pc.binary_length(stored), length))
    if fits.true_count < len(stored):
        stored = pc.if_else(fits.fill_null(False), stored, "-1")
    return stored.cast(pa.int64()).to_numpy()
