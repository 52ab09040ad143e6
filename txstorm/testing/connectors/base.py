"""What the kits for sources and for sinks share."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar
from unittest import TestCase

from txstorm.connectors.components import Connector
from txstorm.topology.context import TopologyContext
from txstorm.topology.specs import ComponentSpec
from txstorm.wire.native.packing import Packer
from txstorm.wording import count, listed

__tracebackhide__ = True

Row = tuple[int, str]
FIELDS = "number", "text"
NAME = "conformance"
_TEXTS = "plain", "naïve 雪 🙂", 'a "quote", a comma; and a \\'


def rows(start: int, stop: int) -> list[Row]:
    return [(number, _TEXTS[number % len(_TEXTS)]) for number in range(start, stop)]


def stored(value: Any) -> Any:
    """As it would come back from a checkpoint."""
    packer = Packer()
    try:
        return packer.unpack(packer.pack([value]))[0]
    except (TypeError, ValueError) as error:
        raise AssertionError(f"a checkpoint cannot hold {value!r}: {error}") from None


def needs(condition: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """Marks a case that only the subclasses which meet `condition` get."""

    def mark(case: Any) -> Any:
        case.condition = condition
        return case

    return mark


class ConnectorConformance(TestCase):
    """Each `case_` method becomes a test in a user's subclass, so the bases have none to run."""

    conf: ClassVar[Mapping[str, Any]] = {}
    """Any settings that the connector needs."""
    patience: ClassVar[float] = 10.0
    """The seconds to wait for rows that are due."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith(f"{__package__}."):
            return
        for name in [name for name in dir(cls) if name.startswith("case_")]:
            case, test = getattr(cls, name), f"test_{name.removeprefix('case_')}"
            if not hasattr(cls, test) and getattr(case, "condition", bool)(cls):
                setattr(cls, test, case)

    def _start_task(self, spec: ComponentSpec, index: int = 0, task_count: int = 1) -> Any:
        cls: type[Connector] = spec.component_class
        conf = {**spec.config, **self.conf}
        cls.describe(conf)
        task = cls.configured(conf)
        task.task_id, task.component_name, task.logger = index + 1, NAME, logging.getLogger(NAME)
        tasks = {NAME: range(1, task_count + 1)}
        task.initialize(conf, TopologyContext(NAME, task.task_id, tasks))
        self.addCleanup(task.cleanup)
        return task

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.patience
        while not is_done() and time.monotonic() < deadline:
            time.sleep(0.005)

    def _compare(self, seen: Iterable[Sequence[Any]], due: Iterable[Row], when: str) -> None:
        """In any order."""
        found, wanted = Counter(map(tuple, seen)), Counter(due)
        extra = found - wanted
        faults = {
            "missing": list(wanted - found),
            "repeated": [row for row in extra if row in wanted],
            "not due": [row for row in extra if row not in wanted],
        }
        told = [
            f"{count(len(some), 'row')} {kind}: {listed(some, most=2)}"
            for kind, some in faults.items()
            if some
        ]
        if told:
            self.fail(f"{when}, {'; '.join(told)}")
