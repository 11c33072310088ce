"""Columns of ids, times, clicks and numbers, from however they were typed."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_integer_dtype, is_numeric_dtype

from recgym.errors import RecgymError

TIME_DTYPE = "datetime64[us]"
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
    """Among ids that are otherwise all numbers, a word such as NA means that one is missing."""
    if is_numeric_dtype(column):
        return column
    is_placeholder = column.isin(["NA", "N/A", "n/a", "NaN", "nan", "None", "<NA>"])
    if is_placeholder.any() and parse_numbers(column[~is_placeholder].dropna()).notna().all():
        return column.mask(is_placeholder)
    return column


def parse_ids(column: pd.Series) -> pd.Series:
    """Integers where that loses nothing, else text: `7` and `007` are different ids."""
    if column.dtype.kind == "f":  # what pandas makes of an integer column with a gap
        exact_below = 2.0 ** (np.finfo(f"f{column.dtype.itemsize}").nmant + 1)
        refuse_where(column.abs() >= exact_below, column, "an id as text: a float loses digits")
        if (column % 1 == 0).all():
            return column.astype("int64")
    if is_integer_dtype(column) and column.abs().max() < 10**18:
        return column.astype("int64")
    text = column.astype("str")
    codes, spellings = pd.factorize(text)
    is_rounded = text.isin(spellings[spellings.str.fullmatch(r"\d[.,]\d+[eE]\+\d+")])
    refuse_where(is_rounded, column, "an id, but a spreadsheet rounded it")
    if spellings.str.fullmatch(r"(?:0|-?[1-9]\d{0,17})(?:\.0+)?").all():
        numbers = spellings.str.replace(r"\.0+$", "", regex=True).astype("int64")
        return pd.Series(numbers[codes], column.index, name=column.name)
    return text


def parse_numbers(column: pd.Series) -> pd.Series:
    """Floats, with NaN for anything else. No value in the schema needs a thousands separator."""
    if is_numeric_dtype(column):
        return column.astype("float64")
    codes, spellings = pd.factorize(column.astype("str"), use_na_sentinel=False)
    numbers = pd.to_numeric(spellings.str.replace(",", "."), errors="coerce").astype("float64")
    return pd.Series(numbers[codes], column.index, name=column.name)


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
    if is_datetime64_any_dtype(column):
        return _localise(column, timezone)
    # A request's rows share one time, so each spelling is parsed once.
    codes, spellings = pd.factorize(column)
    parsed = _parse_spellings(pd.Series(spellings), timezone, time_format)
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


def _parse_spellings(spellings: pd.Series, timezone: str, time_format: str | None) -> pd.Series:
    text = spellings.astype("str").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    times = pd.Series(pd.NaT, index=text.index, dtype=TIME_DTYPE)
    if time_format:
        has_zone = pd.Series("%z" in time_format.lower(), index=text.index)
        is_epoch = pd.Series(False, index=text.index)
    else:
        text = text.str.replace(r"\s*UTC$", "Z", regex=True)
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
