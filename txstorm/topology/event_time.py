"""Reads the time of an event from one of its fields.

Times are reckoned in whole microseconds since 1970, so that no rounding of floats can put an event
in the wrong window. Timers and watermarks are in seconds, which keep those microseconds' order.
"""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from math import isfinite
from numbers import Integral
from typing import Any

from txstorm.errors import StateError, TopologyError
from txstorm.topology.stateful import MAX_SECONDS, seconds_of

SECOND = 1_000_000
EARLIEST = -MAX_SECONDS * SECOND
"""The watermark before there is one."""

UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # How many make a second.
_RECENT = 6 * 10**8, 4 * 10**9  # From 1989 to 2096.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)

NUMBER, TEXT, DATETIME = range(3)
"""The forms of a time. Text that holds a number, as from a CSV file, counts as a number."""


class TimeField:
    """The field that holds the times of one stream."""

    def __init__(self, name: str, position: int, unit: str) -> None:
        self.name, self.position, self.unit = name, position, unit
        self.form = NUMBER
        """That of the time that was read last."""
        self._per_second = UNITS[unit]
        self._scale = SECOND // self._per_second  # It is 0 for nanoseconds.
        self._limit = MAX_SECONDS * self._per_second
        # A number from here to the limit cannot be a recent time in a larger unit.
        self._unmistakable = _RECENT[1] * self._per_second // 1000 if unit != "s" else 0

    def read(self, value: Any) -> int:
        """The time in microseconds. Raises `StateError`."""
        self.form = NUMBER
        if type(value) is int and self._unmistakable <= value < self._limit:
            if not self._scale:
                return value // 1000
            whole: int = value  # Compiled, this is a C integer, which nanoseconds might not fit.
            return whole * self._scale
        if type(value) is float and self._unmistakable <= value < self._limit:
            return round(value * (SECOND / self._per_second))
        if isinstance(value, str):
            return self._read_text(value)
        if isinstance(value, datetime):
            self.form = DATETIME
            return self._read_datetime(value, value)
        return self._read_number(value)

    def _read_text(self, text: str) -> int:
        for number in () if ":" in text else (int, float):
            try:
                value = number(text)
            except ValueError:
                continue
            return self._read_number(value)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise self._refuse(text, 'write it like "2026-01-31T12:00:00Z"') from None
        self.form = TEXT
        return self._read_datetime(moment, text)

    def _read_datetime(self, moment: datetime, value: object) -> int:
        if moment != moment or moment.utcoffset() is None:  # pandas has a missing datetime.
            raise self._refuse(value, "it names no time zone, so add one, such as Z or tzinfo=UTC")
        if not 1000 <= moment.year <= 5000:  # Or a window's bounds might fit in no `datetime`.
            raise self._refuse(value, "it is before the year 1000, or after the year 5000")
        return (moment - _EPOCH) // _MICROSECOND

    def _read_number(self, value: Any) -> int:
        try:
            number = int(value) if isinstance(value, Integral) else float(value)
            is_time = isfinite(number) and not isinstance(value, bool | bytes)
        except (TypeError, ValueError, OverflowError):
            is_time = False
        if not is_time:
            raise self._refuse(value, "give a number, a datetime or ISO 8601 text")
        for unit, per_second in UNITS.items():
            if unit != self.unit and _RECENT[0] <= number / per_second < _RECENT[1]:
                raise self._refuse(
                    value, f"it seems to be in {unit}, not {self.unit}, so set time_unit={unit!r}"
                )
        if abs(number) >= self._limit:
            raise self._refuse(value, f"in {self.unit}, that is over 3,000 years from 1970")
        if isinstance(number, int):
            return number * SECOND // self._per_second
        return round(number * (SECOND / self._per_second))

    def _refuse(self, value: object, advice: str) -> StateError:
        what = "is missing" if value is None else f"is {value!r:.100}"
        return StateError(f"the time in the field {self.name!r} {what}: {advice}")

    def write(self, micros: int, form: int) -> Any:
        """A time as this field would hold it. A `datetime` or text is in UTC."""
        if form == NUMBER:
            whole, rest = divmod(micros * self._per_second, SECOND)
            return micros * self._per_second / SECOND if rest else whole
        moment = _EPOCH + micros * _MICROSECOND
        return moment if form == DATETIME else moment.isoformat().replace("+00:00", "Z")


def to_micros(seconds: float) -> int:
    return round(seconds * SECOND)


def micros_of(length: object, name: str, may_be_zero: bool = False) -> int:
    """A length of time, which an author may give in seconds or as a `timedelta`."""
    if may_be_zero and length in (0, timedelta()):
        return 0
    if not (micros := to_micros(seconds_of(length, name))) or micros > -EARLIEST // 10:
        raise TopologyError(f"{name} must be from a microsecond to 300 years, not {length!r}")
    return micros


def option_of(cls: type, name: str, conf: Mapping[str, Any]) -> Any:
    """A class's attribute, which for a source may be a `Setting`."""
    option = getattr(cls, name)
    return option.read(conf) if hasattr(option, "read") else option


def show_time(micros: int) -> str:
    """For a message."""
    least = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
    return str(TimeField("", 0, "s").write(max(micros, least), TEXT))
