"""What differs between releases of Storm: the layouts, and the ids of the registered classes."""

import re
from typing import Any

from txstorm.wire.kryo import _kinds as kinds
from txstorm.wire.kryo._errors import KryoError

STORM_3_CLASSES = "DetachedTuple", "EwmaFeedbackRecord"
_LATER_CLASSES = {"ConsList": (1, 0), "BackPressureStatus": (2, 0), "NodeInfo": (2, 3)}
_LATER_CLASSES |= dict.fromkeys(STORM_3_CLASSES, (3, 0))
_CLOJURE_CLASSES = 19  # Built in before Storm 2, which moved them to storm-clojure.


def parse_release(storm: str) -> tuple[int, int]:
    """The major and minor numbers of a Storm version."""
    if not isinstance(storm, str) or not re.fullmatch(r"(0\.(9|10)|[123]\.\d+)(\.\d+)?", storm):
        raise KryoError(f"{storm!r} is no Storm release from 0.9 to 3.x, such as '2.8.8'")
    major, minor = storm.split(".")[:2]
    return int(major), int(minor)


class Dialect:
    """One release's Kryo, and the codecs that are registered with it.

    A *kind* is the id that a class has, or would have, without the shift of Kryo 3 and 4.
    """

    def __init__(self, storm: str) -> None:
        self.storm = storm
        self.release = parse_release(storm)
        self.kryo5 = self.release >= (2, 6)
        self.longest_short_string = 32 if self.kryo5 else 63
        # Kryo 3 and 4 register `void` after `double`, which moves every later id up.
        self.shift = 1 if (1, 0) <= self.release < (2, 6) else 0
        self.codecs: dict[int, Any] = {}
        self.codec_kinds: dict[type, int] = {}
        self.listed_classes: list[str] = []  # A topology's own, in order of id.

    def id_of(self, kind: int) -> int:
        return kind + self.shift if kind > kinds.DOUBLE else kind

    def storm_classes(self) -> list[str]:
        """The classes that are registered before any of a topology's, in order of id."""
        names = ["int", "String", "float", "boolean", "byte", "char", "short", "long", "double"]
        names += ["void"] * self.shift
        names += ["byte[]", "ListDelegate", "ArrayList", "HashMap", "HashSet", "BigInteger"]
        names += ["TransactionAttempt", "Values", "DataPoint", "TaskInfo"]
        names += [name for name, since in _LATER_CLASSES.items() if self.release >= since]
        return names + ["a Clojure type"] * _CLOJURE_CLASSES if self.release < (2, 0) else names
