"""Numbers, dates and codes from a pandas column, whether it holds SAP's stored values or not."""

from collections.abc import Mapping

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa

from saplens.connectors.files.typed import as_arrow
from saplens.conversion import Conversion, Kind
from saplens.errors import SaplensError
from saplens.models.features import Feature
from saplens.profiling.totals import USUAL_DECIMALS

Floats = npt.NDArray[np.float64]
Positions = npt.NDArray[np.intp]

EPOCH = pd.Timestamp("1970-01-01")


def distinct_texts(column: pd.Series, kind: Kind = Kind.TEXT) -> tuple[Positions, pd.Index]:
    """Each row's position among the column's distinct values, and those as SAP would store them."""
    positions, values = pd.factorize(column)
    delivered = as_arrow(pd.Series(values)).column(0).combine_chunks()
    texts = pa.concat_arrays([Conversion(kind)(delivered), pa.array([""])])
    spelled = texts.to_pandas()
    if not spelled.str.isascii().all():  # macOS may write ö as an o and two dots
        spelled = spelled.str.normalize("NFC")
    merged, distinct = pd.factorize(spelled)  # a missing value, at -1, becomes a blank
    return merged[positions], distinct


def texts(column: pd.Series) -> pd.Series:
    positions, distinct = distinct_texts(column)
    return pd.Series(distinct.take(positions), column.index)


def numbers(column: pd.Series) -> Floats:
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
    else:
        positions, distinct = distinct_texts(column)
        parsed = pd.to_numeric(distinct.str.strip(), errors="coerce").to_numpy(np.float64)
        if np.isnan(parsed).all():
            parsed = _durations(distinct)
        values = _checked(parsed, positions, distinct, column, "numbers")
    return np.where(np.isfinite(values), values, np.nan)


def days(column: pd.Series) -> Floats:
    """Days since 1970. Initial, invalid and open-ended dates are missing."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "M":
        column = column.astype(column.cat.categories.dtype)
    if pd.api.types.is_datetime64_any_dtype(column):
        moments = pd.DatetimeIndex(column).tz_localize(None)
        return np.where(moments.year < 9999, _days_since_epoch(moments), np.nan)
    positions, distinct = distinct_texts(column, Kind.DATE)
    digits = distinct.str.replace(r"^(\d\d)\.(\d\d)\.(\d{4})$", r"\3\2\1", regex=True)
    digits = digits.str.replace("-", "").str[:8]
    digits = digits.where(~digits.str.startswith("9999"), "")
    moments = pd.to_datetime(digits.where(digits.str.len() == 8), format="%Y%m%d", errors="coerce")
    parsed = _days_since_epoch(moments) + np.nan_to_num(_clock_in_days(distinct))
    return _checked(parsed, positions, digits, column, "dates")


def date_text(day: float) -> str:
    return str(np.datetime64(int(np.floor(day)), "D"))


def hours(column: pd.Series) -> Floats:
    positions, distinct = distinct_texts(column, Kind.TIME)
    clock = pd.to_numeric(distinct, errors="coerce").to_numpy(np.float64)
    parsed = clock // 10000 + clock // 100 % 100 / 60 + clock % 100 / 3600
    return _checked(parsed, positions, distinct, column, "times")


def amounts(
    stored: Floats, currencies: pd.Series, feature: Feature, decimals: Mapping[str, int]
) -> Floats:
    """SAP stores 1,250 yen as 12.50."""
    return np.round(stored * shifts(currencies, feature, decimals), 8)


def shifts(currencies: pd.Series, feature: Feature, decimals: Mapping[str, int]) -> Floats:
    positions, distinct = distinct_texts(currencies)
    places = np.array([decimals.get(each, USUAL_DECIMALS) for each in distinct])
    return (10.0 ** (feature.decimals - places))[positions]


def _durations(spans: pd.Index) -> Floats:
    """In days. A difference of two dates arrives as text, such as "12 days 03:00:00"."""
    whole = spans.str.extract(r"^(-?\d+) days?", expand=False).to_numpy(np.float64)
    return np.nan_to_num(whole) + _clock_in_days(spans)


def _clock_in_days(moments: pd.Index) -> Floats:
    if not moments.str.contains(":", regex=False).any():
        return np.full(len(moments), np.nan)
    clock = moments.str.extract(r"(\d\d?):(\d\d):(\d\d)").to_numpy(np.float64)
    return clock @ np.array([3600, 60, 1]) / 86_400


def _days_since_epoch(moments: pd.DatetimeIndex) -> Floats:
    return ((moments.as_unit("s") - EPOCH.as_unit("s")) / pd.Timedelta(days=1)).to_numpy()


def _checked(
    parsed: Floats, positions: Positions, distinct: pd.Index, column: pd.Series, noun: str
) -> Floats:
    """Some invalid values are missing. If most are not even digits, the column was misread."""
    filled = np.asarray(distinct.str.strip("0 ") != "")
    unread = filled & np.isnan(parsed) & ~np.asarray(distinct.str.fullmatch("[0-9]{8}|nan"))
    if unread.any() and unread[positions].sum() > filled[positions].sum() / 2:
        raise SaplensError(
            f"The model reads {column.name} as {noun}, but most of its values are not. "
            "If a file's form is ambiguous, pass --date-order or --decimal-mark."
        )
    return parsed[positions]
