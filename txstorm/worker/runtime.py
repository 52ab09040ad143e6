"""What every part of one worker is given."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from twisted.internet.interfaces import IReactorTime

from txstorm.topology.layout import Layout
from txstorm.worker.monitoring.errors import ErrorReporter
from txstorm.worker.monitoring.observer import Observer
from txstorm.worker.monitoring.stats import Drops
from txstorm.worker.value_rules import ValueRules
from txstorm.worker.waker import Waker


@dataclass(frozen=True)
class Runtime:
    layout: Layout
    reactor: IReactorTime
    now: Callable[[], float]  # A steady clock that any thread may read.
    reactor_waker: Waker  # Asks the reactor for a turn: acks, transfer and coordination.
    drops: Drops
    errors: ErrorReporter
    value_rules: ValueRules
    loads: dict[int, float] | None  # How full each task is. None if shuffles ignore load.
    observer: Observer | None = None
    wall_clock: Callable[[], float] = time.time  # What stored times go by.
