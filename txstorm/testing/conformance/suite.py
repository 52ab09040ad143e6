"""The cases as tests for pytest or unittest."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar
from unittest import TestCase

from txstorm.testing.conformance.cases import CASES
from txstorm.testing.conformance.kit import PATIENCE_SECONDS, Kit


class TransportConformance(TestCase):
    """Subclass this and set `transport`, to get one test for each case."""

    transport: ClassVar[str]
    """The dotted name, as in `storm.messaging.transport`. Another process must import it."""
    conf: ClassVar[Mapping[str, Any]] = {}
    """Any settings that the transport needs."""
    patience: ClassVar[float] = PATIENCE_SECONDS
    """The seconds without progress after which a case fails."""

    _kit: ClassVar[Kit]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in CASES:
            if not hasattr(cls, f"test_{name}"):
                setattr(cls, f"test_{name}", _as_test(name))

    @classmethod
    def setUpClass(cls) -> None:
        if not isinstance(getattr(cls, "transport", None), str):
            raise TypeError(f"set {cls.__name__}.transport to the transport's dotted name")
        cls._kit = Kit(cls.transport, cls.conf, cls.patience)
        cls.addClassCleanup(cls._kit.close)


def _as_test(name: str) -> Callable[[TransportConformance], None]:
    def test(self: TransportConformance) -> None:
        __tracebackhide__ = True
        verdict = self._kit.verdict(name)
        if verdict.status == "skip":
            self.skipTest(verdict.reason)
        if verdict.status == "FAIL":
            self.fail(f"{verdict.reason}\n{verdict.detail}".rstrip())

    test.__name__ = f"test_{name}"
    return test
