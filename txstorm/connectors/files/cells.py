"""Converts the text of a CSV's cells to the types that fields are annotated with."""

from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec

from txstorm.connectors.decoding import Field, make_instance

Converter = Callable[[str], Any]
UNCONVERTIBLE = ValueError, TypeError, ArithmeticError, RecursionError

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER = "a number with no marks but {decimal!r} (the source's option decimal)"
_FORMS: dict[Any, str] = {
    int: "a whole number, with no marks between its digits",
    float: _NUMBER,
    Decimal: _NUMBER,
    bool: "true or false",
    date: "a date such as 2030-12-31",
    time: "a time such as 23:59:00",
    datetime: "a time such as 2030-12-31T23:59:00Z",
}


def _to_int(decimal: str, text: str) -> int:
    """pandas writes 7.0 in a column that has gaps. But 7.000 may be seven thousand."""
    return int(text.removesuffix(f"{decimal}0"))


def _with_comma(convert: Converter, text: str) -> Any:
    if "." in text:
        raise ValueError(text)
    return convert(text.replace(",", "."))


def _to_bool(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise ValueError(text)
    return _TRUTHS[text.lower()]


def _to_other(hint: Any, text: str) -> Any:
    """Lists, dicts and classes are JSON, as a sink writes them."""
    if text.startswith(("[", "{")):
        return msgspec.json.decode(text, type=hint, dec_hook=make_instance)
    return msgspec.convert(text, hint, strict=False, dec_hook=make_instance)


_CONVERTERS: dict[Any, Converter] = {
    float: float,
    Decimal: Decimal,
    bool: _to_bool,
    date: date.fromisoformat,
    time: time.fromisoformat,
    datetime: datetime.fromisoformat,
}


class Column:
    def __init__(self, field: Field, decimal: str) -> None:
        self.key, self.default = field.key, field.default
        hint = field.hint
        kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        others = [kind for kind in kinds if kind is not NoneType]
        self._is_optional = NoneType in kinds
        self._hint = others[0] if len(others) == 1 else hint
        self._is_text = self._hint in (str, Any)
        self._is_number = self._hint in (int, float, Decimal)
        self._convert = _CONVERTERS.get(self._hint) or partial(_to_other, self._hint)
        self._form = _FORMS.get(self._hint, "").format(decimal=decimal)
        if self._hint is int:
            self._convert = partial(_to_int, decimal)
        elif self._hint in (float, Decimal) and decimal == ",":
            self._convert = partial(_with_comma, self._convert)

    def absent(self) -> Any:
        """The value in a file that has no such column."""
        return self.default() if self.default else None

    def convert_all(self, cells: tuple[str, ...]) -> tuple[Any, ...]:
        if self._is_text and (not (self._is_optional or self.default) or all(cells)):
            return cells
        if not self._is_text and all(cells) and not self._has_underscore("".join(cells)):
            # The builtin alone is quicker, and nearly always enough.
            convert = int if self._hint is int else self._convert
            with suppress(*UNCONVERTIBLE):
                return tuple(map(convert, map(str.strip, cells)))
        return tuple(map(self.convert, cells))

    def _has_underscore(self, text: str) -> bool:
        """Python would read a code such as 2030_01 as a number."""
        return self._is_number and "_" in text

    def convert(self, cell: str) -> Any:
        """Raises ValueError, with a message for the user."""
        text = cell if self._is_text else cell.strip()
        if not text and self._is_optional:
            return None
        if not text and self.default:
            return self.default()
        if self._is_text:
            return text
        try:
            if self._has_underscore(text):
                raise ValueError(text)
            return self._convert(text)
        except UNCONVERTIBLE as error:
            if not text:
                cause = "is empty: give the field a default, or allow None"
            elif self._form:
                cause = f"is {cell[:40]!r}, which is not {self._form}"
            else:
                cause = f"is {cell[:40]!r}: {error}"
            raise ValueError(f"{self.key!r} {cause}") from None
