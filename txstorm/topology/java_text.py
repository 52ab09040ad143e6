"""Java's `toString`, by which Storm routes a partial key that has no fields."""

from contextlib import suppress
from decimal import ROUND_HALF_EVEN, ROUND_UP, Context, Decimal
from itertools import product
from math import isinf, isnan
from typing import Any

from txstorm.wire.java import Char, Float


def java_text(value: Any) -> str | None:
    """None if the text is not the same in every JVM, as for bytes, or is not known here."""
    if value is None:
        return "null"
    if type(value) is str:
        return value
    if type(value) is bool:
        return "true" if value else "false"
    if isinstance(value, int):
        return chr(value) if type(value) is Char else str(Decimal(value))  # Of any length.
    if isinstance(value, float):
        return _float_text(value)
    if isinstance(value, list | tuple):
        texts = [text for text in map(java_text, value) if text is not None]
        return f"[{', '.join(texts)}]" if len(texts) == len(value) else None
    return None


def _float_text(number: float) -> str:
    """As Java 19 and later: the fewest digits, but at least two, that identify the number."""
    if isnan(number):
        return "NaN"
    if isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    sign, figures, last = _fewest_digits(number).as_tuple()
    digits, power = "".join(map(str, figures)), len(figures) + int(last) - 1 if number else 0
    if 0 <= power < 7:
        digits, point, exponent = digits.ljust(power + 1, "0"), power + 1, ""
    elif -3 <= power < 0:
        digits, point, exponent = "0" * -power + digits, 1, ""
    else:
        point, exponent = 1, f"E{power}"
    return f"{'-' * sign}{digits[:point]}.{digits[point:].rstrip('0') or 0}{exponent}"


def _fewest_digits(number: float) -> Decimal:
    # For a double that needs more than two digits, Python's own text has the same ones.
    precisions = range(2, 10 if type(number) is Float else 3)
    # A power of two has more room above than below, so a farther number above may still name it.
    for precision, rounding in product(precisions, [ROUND_HALF_EVEN, ROUND_UP]):
        short = Context(precision, rounding).create_decimal_from_float(float(number))
        with suppress(ValueError):  # Rounding took it past the largest Float.
            if type(number)(float(short)) == number:
                return short
    return Decimal(float.__repr__(number))
