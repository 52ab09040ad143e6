"""A shortcut for the commonest tuples, which only the compiled twin, `_flat.pyx`, takes.

A flat tuple is small, has one anchor at most, and holds only ASCII text, longs, doubles and
`Integer`s. Anything else gives None, even a fault, and is left to the whole codec.

The second codec pays for itself. Without it, a word count on two workers that use Storm's protocol
takes about a fifth more CPU, and a link carries about half as many tuples a second.
"""

from txstorm.wire.kryo._dialect import Dialect
from txstorm.wire.kryo.tuples import KryoTuple


def encode(tup: KryoTuple, dialect: Dialect) -> bytes | None:
    return None


def decode(data: object, dialect: Dialect) -> KryoTuple | None:
    return None
