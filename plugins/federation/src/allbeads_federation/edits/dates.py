"""Parser for the absolute and relative dates of `--defer` and `--due`."""

import re
from argparse import ArgumentTypeError
from datetime import UTC, datetime, timedelta
lazy from calendar import monthrange

from allbeads.cli.arguments import parse_duration
from allbeads.errors import UsageError

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def parse_timestamp(text: str, now: datetime | None = None) -> str:
    """Convert an ISO date, a weekday, "tomorrow" or an offset such as "+2d" to an RFC 3339 timestamp in UTC.

    A date without a time zone is local, and so is `now`. Raises UsageError for any other text.
    """
    normalized = " ".join(text.lower().split())
    if match := re.fullmatch(r"\+?([\d.]+) ?m", normalized):
        hint = f"bd reads it as months. Write +{match[1]}mo or +{match[1]}min."
        raise UsageError(f"`{text}` could be months or minutes.", hint)
    try:
        parsed = _parse_datetime(normalized, now or datetime.now())
        return parsed.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    except ValueError, OverflowError, ArgumentTypeError:
        hint = "Write the year first, as in 2027-03-01 or 2027-03-01T09:00, or use +6h, +2d, +3mo, tomorrow or monday."
        raise UsageError(f"`{text}` is not a date.", hint) from None


def _parse_datetime(text: str, now: datetime) -> datetime:
    if text == "tomorrow":
        return now + timedelta(days=1)
    if (weekday := text.removeprefix("next ")) in _WEEKDAYS:
        return now + timedelta(days=(_WEEKDAYS.index(weekday) - now.weekday() - 1) % 7 + 1)
    if match := re.fullmatch(r"\+?(\d{1,6}) ?(mo(?:nths?)?|y(?:ears?)?)", text):
        return _add_months(now, int(match[1]) * (12 if match[2].startswith("y") else 1))
    if re.fullmatch(r"\+?[\d.]+ ?[smhdw].*", text):
        return now.astimezone() + timedelta(seconds=parse_duration(text.removeprefix("+")))
    return datetime.fromisoformat(text.upper().replace("/", "-"))


def _add_months(start: datetime, month_count: int) -> datetime:
    """Add calendar months, clamping the day to the length of the resulting month."""
    year_count, month_index = divmod(start.month - 1 + month_count, 12)
    first_day = start.replace(year=start.year + year_count, month=month_index + 1, day=1)
    return first_day.replace(day=min(start.day, monthrange(first_day.year, first_day.month)[1]))
