"""Times as users see them: ISO 8601 in UTC."""

from datetime import UTC, datetime, timedelta

SECOND = 1_000_000_000  # Times are nanoseconds since 1970, in UTC.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time) // 1000)


def nanoseconds(when: datetime) -> int:
    """Within the years that 64 bits can count."""
    return max(0, min((when - _EPOCH) // timedelta(microseconds=1) * 1000, 1 << 62))


def iso(time: int) -> str:
    """
    >>> iso(1_700_000_000_250_000_000)
    '2023-11-14T22:13:20.250000Z'
    """
    return f"{moment(time):%Y-%m-%dT%H:%M:%S.%f}Z"


def iso_seconds(time: int) -> str:
    return f"{moment(time):%Y-%m-%dT%H:%M:%S}Z"
