"""Columns of ids, times, clicks and numbers, from however they were typed."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow
from pandas.api.types import (
    is_datetime64_any_dtype,
    is_integer_dtype,
    is_numeric_dtype,
    is_string_dtype,
)
from pandas.tseries.api import guess_datetime_format

from recgym.errors import RecgymError

TIME_DTYPE = "datetime64[us]"
PLACEHOLDERS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>")
_NOT_IDS = {
    r"\d(?:[.,]\d+)?[eE]\+\d+": "an id, but a spreadsheet rounded it",
    r'\[.*\]|\{".*\}': "one value, not a list",
}
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_CLICK_WORDS = {"true": 1, "yes": 1, "t": 1, "y": 1, "false": 0, "no": 0, "f": 0, "n": 0}
_SPREADSHEET_DAYS = (25_000, 60_000)  # 1968 to 2064
_ENDS_IN_ZONE = r":\d\d(?:\.\d+)?\s*(?:Z|[+-]\d\d(?::?\d\d)?)$"


def refuse_where(is_bad: pd.Series, column: pd.Series, expected: str) -> None:
    """Stop at the first bad value of a column whose index counts data rows from 0."""
    if is_bad.any():
        row = is_bad.idxmax()
        value = "nothing" if column.isna()[row] else f"'{column[row]!s:.60}'"
        raise RecgymError(
            f"column '{column.name}' holds {value} in data row {row + 1}; expected {expected}."
        )


def blank_placeholders(column: pd.Series) -> pd.Series:
    """Where no word is a value, one such as N/A means that the value is missing."""
    return column.mask(column.isin(PLACEHOLDERS)) if is_string_dtype(column.dtype) else column


def spell_ids(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Each row's code, or -1, and each code's id as text. `7` is `7.0`, but not `007`."""
    if column.dtype.kind == "f":  # what pandas makes of an integer column with a gap
        exact_below = 2.0 ** (np.finfo(f"f{column.dtype.itemsize}").nmant + 1)
        refuse_where(column.abs() >= exact_below, column, "an id as text: a float loses digits")
    codes, spellings = pd.factorize(column)
    if is_integer_dtype(column):
        return codes, pd.Index(pyarrow.array(spellings).cast("large_string"), "str")
    text = spellings.astype("str")
    if column.dtype == "str" and not text.str.contains(r"[.+[{]").any():
        return codes, text
    for pattern, expected in _NOT_IDS.items():
        refuse_where(column.isin(spellings[text.str.fullmatch(pattern)]), column, expected)
    merged, distinct = pd.factorize(_without_zero_fraction(text))
    return np.append(merged, -1)[codes], distinct


def _without_zero_fraction(text: pd.Series | pd.Index) -> pd.Series | pd.Index:
    is_whole = text.str.fullmatch(r"-?\d+\.0+")
    return text.where(~is_whole, text.str.rstrip("0").str.rstrip(".")) if is_whole.any() else text


def as_text(column: pd.Series) -> pd.Series:
    codes, spellings = spell_ids(column)
    return pd.Series(spellings.array.take(codes, allow_fill=True), column.index, name=column.name)


def as_cells(column: pd.Series) -> pd.Series:
    """Lower-case text, to compare with the values that a description lists."""
    return as_text(column).str.lower().fillna("")


def as_integers(spellings: pd.Index) -> pd.Index:
    """Integers where that loses nothing, else the text."""
    if spellings.str.fullmatch(r"0|-?[1-9]\d{0,18}").all():
        with suppress(pyarrow.ArrowInvalid):  # past 64 bits
            return pd.Index(pyarrow.array(spellings).cast("int64").to_numpy())
    return spellings


def parse_ids(column: pd.Series) -> pd.Series:
    codes, spellings = spell_ids(column)
    ids = as_integers(spellings).array.take(codes, allow_fill=True)
    return pd.Series(ids, column.index, name=column.name)


def parse_numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for anything else. A comma is a decimal mark."""
    if is_numeric_dtype(column):
        return column.astype("float64")
    codes, spellings = pd.factorize(column.astype("str"))
    text = spellings.str.replace(",", ".")
    numbers = pyarrow.array(text.where(text.str.fullmatch(_NUMBER))).cast("float64")
    numbers = np.append(numbers.to_numpy(zero_copy_only=False), np.nan)
    return pd.Series(numbers[codes], column.index, name=column.name)


def parse_scores(column: pd.Series) -> pd.Series:
    """Finite numbers of either sign. A gap is refused, since no rank can stand for it."""
    refuse_thousands(column)
    numbers = parse_numbers(column)
    refuse_where(~np.isfinite(numbers), column, "a number")
    return numbers


def refuse_thousands(column: pd.Series) -> None:
    """1,234 may be either of two numbers, unless a value such as 12,5 shows the comma's use."""
    if not is_numeric_dtype(column):
        text = column.astype("str")
        text = text[text.str.contains(",", regex=False)]
        is_grouped = text.str.fullmatch(r"[1-9]\d{0,2},\d{3}")
        expected = "a number with a decimal point, and no thousands separator"
        refuse_where(is_grouped & is_grouped.all(), column, expected)


def parse_clicks(column: pd.Series) -> pd.Series:
    codes, spellings = pd.factorize(column, use_na_sentinel=False)
    spellings = pd.Series(spellings)
    meanings = parse_numbers(spellings).fillna(
        spellings.astype("str").str.lower().map(_CLICK_WORDS)
    )
    clicks = pd.Series(meanings.to_numpy()[codes], index=column.index)
    refuse_where(~clicks.isin([0, 1]), column, "1 or 0, true or false, yes or no")
    return clicks.astype("int8")


def parse_times(column: pd.Series, timezone: str, time_format: str | None = None) -> pd.Series:
    """Local times in `timezone`, from datetimes, ISO 8601 text, epoch numbers or `time_format`."""
    if column.isna().all():
        return pd.Series(pd.NaT, column.index, TIME_DTYPE)
    if is_datetime64_any_dtype(column):
        return _localise(column, timezone)
    # A request's rows share one time, so each spelling is parsed once.
    codes, spellings = pd.factorize(column)
    parsed = _parse_spellings(pd.Series(spellings), timezone, time_format)
    if not time_format and parsed.isna().any():
        parsed = _parse_if_unambiguous(pd.Series(spellings), timezone, parsed)
    times = pd.Series(parsed.array.take(codes, allow_fill=True), index=column.index)
    expected = (
        f"a time like {time_format}"
        if time_format
        else "an ISO time (2026-04-03 18:30:00) or an epoch time. Say how to read other forms "
        "with time_format (--time-format), such as '%d/%m/%Y %H:%M'"
    )
    if (
        not time_format
        and parse_numbers(pd.Series(spellings[:1])).between(*_SPREADSHEET_DAYS).any()
    ):
        expected = "a time, but this looks like a spreadsheet's day number: format it as a date"
    refuse_where(times.isna() & column.notna(), column, expected)
    return times


def parse_moment(time: str | datetime, timezone: str) -> pd.Timestamp:
    moment = _parse_spellings(pd.Series([str(time).strip()]), timezone, None)[0]
    if pd.isna(moment):
        raise RecgymError(f"'{time}' is not a time; write it like 2026-04-03 18:30.")
    return moment


def _parse_if_unambiguous(spellings: pd.Series, timezone: str, failed: pd.Series) -> pd.Series:
    """Times such as 15/03/2026 or 4 Mar 2026, if only one order of day and month fits them all."""
    with warnings.catch_warnings(action="ignore"):
        first = str(spellings[failed.isna().idxmax()])
        guesses = {guess_datetime_format(first, dayfirst) or "" for dayfirst in (False, True)}
    readings = [
        _parse_spellings(spellings, timezone, guess)
        for guess in guesses
        if "%d" in guess and "%Y" in guess and not re.search("%Y.%d|%H.*%p", guess)
    ]
    readings = [times for times in readings if times.notna().all()]
    return readings[0] if readings and readings[0].equals(readings[-1]) else failed


def _parse_spellings(spellings: pd.Series, timezone: str, time_format: str | None) -> pd.Series:
    text = _without_zero_fraction(spellings.astype("str"))
    times = pd.Series(pd.NaT, index=text.index, dtype=TIME_DTYPE)
    if time_format:
        has_zone = pd.Series("%z" in time_format.lower(), index=text.index)
        is_epoch = pd.Series(False, index=text.index)
    else:
        text = text.str.replace(" UTC", "Z").str.replace("UTC", "Z")
        text = text.where(text.str.match(r"\d{4}"))  # pandas would take "now" for ISO 8601
        has_zone = text.str.contains(_ENDS_IN_ZONE)
        numbers = parse_numbers(spellings)
        is_compact_date = text.str.fullmatch(r"(?:19|20)\d\d(?:[01]\d[0-3]\d(?:\d\d){0,3})?")
        is_spreadsheet_day = numbers.between(*_SPREADSHEET_DAYS)
        is_ambiguous = is_compact_date.all() or is_spreadsheet_day.all()
        is_epoch = numbers.between(0, 1e19) & (not is_ambiguous)
        times[is_epoch] = _localise(_from_epoch(numbers[is_epoch]), timezone)
    for rows, utc in ((has_zone, True), (~has_zone & ~is_epoch, False)):
        try:
            parsed = pd.to_datetime(
                text[rows], format=time_format or "ISO8601", utc=utc, errors="coerce"
            )
        except (ValueError, re.error) as error:
            pattern = f"time_format '{time_format}'" if time_format else "ISO 8601"
            raise RecgymError(f"times cannot be read as {pattern}: {error}.") from None
        times[rows] = _localise(parsed, timezone)
    return times


def _from_epoch(numbers: pd.Series) -> pd.Series:
    # Seconds, milliseconds, microseconds and nanoseconds do not overlap between 1973 and 2286.
    microseconds_per_unit = np.select(
        [numbers < 1e10, numbers < 1e13, numbers < 1e16], [1e6, 1e3, 1.0], 1e-3
    )
    microseconds = (numbers * microseconds_per_unit).round().astype("int64")
    return pd.to_datetime(microseconds, unit="us", utc=True)


def _localise(times: pd.Series, timezone: str) -> pd.Series:
    if times.dt.tz is not None:
        times = times.dt.tz_convert(timezone).dt.tz_localize(None)
    return times.astype(TIME_DTYPE)
