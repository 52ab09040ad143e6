"""Seeded values of every type that Storm registers, crowded at the edges of their encodings."""

import math
import random
import struct

from txstorm.wire import java

_LENGTHS = [0, 1, 1, 2, 3, 5, 8, 31, 32, 33, 62, 63, 64, 65, 127, 128, 300]
_ALPHABETS = [
    "abc XYZ_019",
    "\x00\x01a\x7f",
    "aé\x80\u07ff",
    "a\u0800語\uffff",
    "a\U0001f600\U0010ffff",
    "a\ud800é",
    "a\udfff",
]
_SPECIAL_FLOATS = [0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan]


class RandomValues(random.Random):
    def whole(self, bits=64):
        edge = 2 ** self.randrange(bits)
        number = self.choice([edge - 1, edge, -edge, -edge - 1, self.randrange(-edge, edge)])
        return max(-(2 ** (bits - 1)), min(number, 2 ** (bits - 1) - 1))

    def real(self, layout):
        (number,) = struct.unpack(layout, self.randbytes(struct.calcsize(layout)))
        return self.choice(_SPECIAL_FLOATS) if math.isnan(number) or self.random() < 0.2 else number

    def text(self):
        return "".join(self.choices(self.choice(_ALPHABETS), k=self.choice(_LENGTHS)))

    def blob(self):
        return self.randbytes(self.choice(_LENGTHS))

    def scalar_makers(self):
        return [
            lambda: None,
            lambda: self.random() < 0.5,
            lambda: java.Byte(self.whole(8)),
            lambda: java.Short(self.whole(16)),
            lambda: java.Char(self.whole(16) % 2**16),
            lambda: java.Integer(self.whole(32)),
            self.whole,
            lambda: self.whole(200),
            lambda: java.BigInteger(self.whole()),
            lambda: java.Float(self.real(">f")),
            lambda: self.real(">d"),
            self.text,
        ]

    def items(self, depth=3, *, blobs=True, unordered=True):
        """A list. Kryo 5 writes one differently if its items share a class, or have nulls."""

        def inner():
            return self.items(depth - 1, blobs=blobs, unordered=unordered)

        makers = self.scalar_makers() + [self.blob] * blobs
        if depth:
            makers += [inner, lambda: tuple(inner())]
        if depth and unordered:
            makers += [lambda: set(self._members()), lambda: self._map(inner())]
        one = self.choice(makers)
        makers = self.choice([makers, makers, [one], [one, lambda: None]])
        count = self.choice([62, 63, 64, 130]) if self.random() < 0.01 else self.randrange(6)
        return [self.choice(makers)() for _ in range(count)]

    def key(self):
        """The fields of a grouping. Java hashes a byte array in a container by its address."""
        fields = self.items(2, blobs=False)[:4] + [self.blob()] * (self.random() < 0.2)
        return fields or [self.text()]

    def anchors(self):
        return {self.whole(): self.whole() for _ in range(self.choice([0, 1, 1, 2, 5]))}

    def _members(self):
        return self.items(0, blobs=False)

    def _map(self, values):
        return dict(zip(self._members(), values, strict=False))
