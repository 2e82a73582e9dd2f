"""Argument types for a point in time: a time of day, a date and time, or a duration from now."""

import re
import time
from argparse import ArgumentTypeError
from contextlib import suppress
lazy from datetime import datetime, timedelta

from allbeads.cli.arguments import parse_duration

_SECONDS_PER_YEAR = 366 * 86400
_TIME_OF_DAY = r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s*(?P<meridiem>[ap]m)?"


def parse_future_time(text: str) -> float:
    """Return the Unix time of a point within the next year."""
    timestamp = _parse_time(text, is_future=True)
    if timestamp is None or not 0 < timestamp - time.time() < _SECONDS_PER_YEAR:
        raise ArgumentTypeError(f"`{text}` is not a time ahead, such as 07:30, 7am, 8h or 2030-01-31T07:30")
    return timestamp


def parse_past_time(text: str) -> float:
    """Return the Unix time of a point in the past."""
    timestamp = _parse_time(text, is_future=False)
    if timestamp is None or timestamp > time.time():
        raise ArgumentTypeError(f"`{text}` is not a past time such as 12h, 2d, 22:00 or 2025-01-31")
    return max(0, timestamp)


def _parse_time(text: str, *, is_future: bool) -> float | None:
    """Return None for invalid text, including a bare number, which could be an hour or a number of seconds."""
    text = text.strip().lower()
    if match := re.fullmatch(_TIME_OF_DAY, text):
        return _resolve_time_of_day(match, is_future=is_future)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.upper().replace("/", "-")).timestamp()
    if not text.isdecimal():
        with suppress(ArgumentTypeError):
            seconds = parse_duration(text)
            return time.time() + (seconds if is_future else -seconds)
    return None


def _resolve_time_of_day(match: re.Match[str], *, is_future: bool) -> float | None:
    """Return the next or the most recent occurrence of a time of day."""
    hour = int(match["hour"])
    minute = int(match["minute"] or 0)
    meridiem = match["meridiem"]
    if not (match["minute"] or meridiem) or hour > (12 if meridiem else 23) or minute > 59:
        return None
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "pm" else 0)
    now = datetime.now()
    occurrence = now.replace(hour=hour, minute=minute, second=0, microsecond=0)
    if is_future and occurrence <= now:
        occurrence += timedelta(days=1)
    elif not is_future and occurrence > now:
        occurrence -= timedelta(days=1)
    return occurrence.timestamp()
