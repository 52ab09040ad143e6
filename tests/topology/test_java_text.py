"""Each text is what `toString` gives on Java 25."""

import pytest

from txstorm.topology.java_text import java_text
from txstorm.wire.java import Char, Float


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ([True, None, (Char(97), -(2**70))], "[true, null, [a, -1180591620717411303424]]"),
        ([-0.0, 100.0, 0.001, 0.0001, 1e7], "[-0.0, 100.0, 0.001, 1.0E-4, 1.0E7]"),
        ([5e-324, 0.1 + 0.2, float("-inf")], "[4.9E-324, 0.30000000000000004, -Infinity]"),
        ([*map(Float, [0.1, 2**-96, 3.4028235e38])], "[0.1, 1.2621775E-29, 3.4028235E38]"),
    ],
)
def test_text(value, text):
    assert java_text(value) == text
