from datetime import datetime

import pytest

from allbeads.errors import UsageError
from allbeads_federation.edits.dates import parse_timestamp

SUNDAY = datetime(2027, 1, 31, 9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("+6h", "2027-01-31 15:00"),
        ("1h30m", "2027-01-31 10:30"),
        ("+90 Min", "2027-01-31 10:30"),
        ("2d", "2027-02-02 09:00"),
        ("+1w", "2027-02-07 09:00"),
        ("+1mo", "2027-02-28 09:00"),
        ("13 months", "2028-02-29 09:00"),
        ("+1Y", "2028-01-31 09:00"),
        ("Tomorrow", "2027-02-01 09:00"),
        ("next  Monday", "2027-02-01 09:00"),
        ("sunday", "2027-02-07 09:00"),
        ("2027/03/01", "2027-03-01 00:00"),
        ("20270301t0900", "2027-03-01 09:00"),
    ],
)
def test_parse_timestamp_formats(text, expected):
    assert datetime.fromisoformat(parse_timestamp(text, SUNDAY)) == datetime.fromisoformat(expected).astimezone()


@pytest.mark.parametrize("text", ["30", "+30", "03/01/2027", "+999999y", "+999999999999w", "1.2.3h", "next"])
def test_parse_timestamp_rejects_invalid_text(text):
    with pytest.raises(UsageError, match="is not a date"):
        parse_timestamp(text, SUNDAY)


@pytest.mark.parametrize("count", ["3", "1.5"])
def test_ambiguous_month_or_minute_suffix_rejected(user, count):
    user.add_rig("api")
    result = user.run("create", "Later", "--defer", f"+{count}m")
    assert (result.code, f"+{count}mo or +{count}min" in result.err, user.json("list")) == (2, True, [])
