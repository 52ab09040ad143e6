"""Names for the Java numbers that a plain `int` (a long) or `float` (a double) does not mean."""


class Byte(int):
    """A `java.lang.Byte`."""


class Short(int):
    """A `java.lang.Short`."""


class Char(int):
    """A `java.lang.Character`: one UTF-16 unit."""


class Integer(int):
    """A `java.lang.Integer`."""


class BigInteger(int):
    """A `java.math.BigInteger`, even if it would fit a long."""


class Float(float):
    """A `java.lang.Float`."""
