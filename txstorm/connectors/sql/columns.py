"""Makes values fit their columns, so that a bad row is found before its batch is prepared."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from math import isnan
from typing import Annotated, Any, Literal
from uuid import UUID

import msgspec
import sqlalchemy as sa
from msgspec import Meta

from txstorm.connectors.encoding import as_json

_CONVERTED = bool, float, Decimal, datetime, date, time, timedelta, UUID
_KEPT = bytes, bytearray


class ColumnRule:
    """What one column takes. Text becomes a number or a time, if the column holds those."""

    def __init__(self, column: sa.Column[Any], dialect: str, is_key: bool) -> None:
        self._name, self._type = column.name, column.type
        self._is_sqlite = dialect == "sqlite"  # It enforces no length or precision.
        self._takes_none = bool(column.nullable) and not is_key
        self._hint = self._find_hint()

    def _find_hint(self) -> Any:
        """The type to which msgspec converts the values."""
        kind = self._type
        if isinstance(kind, sa.Enum):
            return Literal[tuple(kind.enums)]
        if isinstance(kind, sa.String):
            return Annotated[str, Meta(max_length=None if self._is_sqlite else kind.length)]
        if isinstance(kind, sa.Integer):
            bits = 16 if isinstance(kind, sa.SmallInteger) else 32
            bits = 64 if self._is_sqlite or isinstance(kind, sa.BigInteger) else bits
            return Annotated[int, Meta(ge=-(1 << bits - 1), le=(1 << bits - 1) - 1)]
        return kind.python_type if kind.python_type in _CONVERTED else Any

    def fit(self, values: Sequence[Any]) -> Sequence[Any]:
        """Raises `ValueError`."""
        try:
            return self._fit(values)
        except (ValueError, TypeError, ArithmeticError, msgspec.MsgspecError) as error:
            if len(values) > 1:
                return [self.fit([value])[0] for value in values]  # To name the one at fault.
            cause = str(error).removesuffix(" - at `$[0]`")
            raise ValueError(
                f"the column {self._name!r} cannot hold {values[0]!r:.200}: {cause}"
            ) from None

    def _fit(self, values: Sequence[Any]) -> Sequence[Any]:
        present = [value for value in values if value is not None]
        if len(present) == len(values):
            return self._finish(self._convert(present))
        if not self._takes_none:
            raise ValueError("it is NOT NULL, or is part of the key")
        fitted = iter(self._finish(self._convert(present)))
        return [None if value is None else next(fitted) for value in values]

    def _convert(self, values: list[Any]) -> list[Any]:
        wanted: Any = list[self._hint]  # type: ignore[name-defined]
        try:
            converted: list[Any] = msgspec.convert(values, wanted, strict=False)
        except msgspec.ValidationError:
            if any(isinstance(value, _KEPT) for value in values):
                raise
            # Such as a UUID for a column of text, or numpy's integer.
            converted = msgspec.convert(_plain(values), wanted, strict=False)
        return converted

    def _finish(self, values: list[Any]) -> list[Any]:
        kind = self._type
        if isinstance(kind, sa.String):
            self._check_text("".join(values))
        elif isinstance(kind, sa.DateTime):
            return [_in_utc(value, kind.timezone) for value in values]
        elif isinstance(kind, sa.JSON):
            values = _plain(values)
            if b"\\u0000" in as_json(values).replace(b"\\\\", b""):
                self._check_text("\0")
        elif self._hint is time:
            keeps_zone = getattr(kind, "timezone", False) and not self._is_sqlite
            if not keeps_zone and any(value.utcoffset() for value in values):
                raise ValueError("its zone would be dropped")
        elif self._is_sqlite and self._hint in (float, Decimal):
            self._check_floats(values)
        elif self._hint is Decimal:
            self._check_digits(values)
        elif self._hint is Any:
            self._check_unconverted(values)
        return values

    def _check_text(self, text: str) -> None:
        text.encode()  # This refuses a lone surrogate.
        if "\0" in text and not self._is_sqlite:
            raise ValueError("the database's text cannot have a NUL character")

    def _check_floats(self, values: list[Any]) -> None:
        """SQLite keeps a decimal as a float, and a NaN as NULL."""
        if any(map(isnan, values)):
            raise ValueError("SQLite has no NaN")
        if self._hint is Decimal:
            scale = getattr(self._type, "scale", None)
            slack = 0 if scale is None else Decimal(f"5e{-scale - 1}")  # It would be rounded off.
            for value in values:
                if (kept := Decimal(repr(float(value)))) != value and abs(kept - value) > slack:
                    raise ValueError("SQLite keeps about 15 digits: round it, or use a text column")

    def _check_digits(self, values: list[Decimal]) -> None:
        kind: Any = self._type
        if kind.precision:
            context = Context(kind.precision, ROUND_HALF_UP)
            unit = Decimal(f"1e{-(kind.scale or 0)}")
            try:
                for value in values:
                    context.quantize(value, unit)
            except ArithmeticError:
                raise ValueError(f"it has too many digits for {kind}") from None

    def _check_unconverted(self, values: list[Any]) -> None:
        if self._type.python_type is bytes:
            allowed: tuple[type, ...] = (bytes,)
        elif isinstance(self._type, sa.ARRAY):
            allowed = (list,)
        elif self._is_sqlite:
            allowed = (int, float, str, bytes)
        else:
            return  # Only the database knows what its own types take.
        for value in values:
            if not isinstance(value, allowed):
                raise TypeError(f"give {' or '.join(each.__name__ for each in allowed)}")
            if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
                raise ValueError("it has more than 64 bits")
            if isinstance(value, float):
                self._check_floats([value])
            if isinstance(value, str):
                self._check_text(value)


def _plain(values: list[Any]) -> list[Any]:
    return msgspec.json.decode(as_json(values), type=list[Any])


def _in_utc(value: datetime, keeps_zone: bool) -> datetime:
    """Otherwise the result would depend on the server's zone, and SQLite would drop the offset."""
    value = value.astimezone(UTC) if value.tzinfo else value
    return value.replace(tzinfo=UTC if keeps_zone else None)
