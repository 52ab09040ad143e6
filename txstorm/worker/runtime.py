"""What every part of one worker is given."""

from collections.abc import Callable
from dataclasses import dataclass

from twisted.internet.interfaces import IReactorTime

from txstorm.topology.layout import Layout
from txstorm.worker.faults import Faults
from txstorm.worker.lanes import Doorbell
from txstorm.worker.observer import Observer
from txstorm.worker.stats import Drops
from txstorm.worker.value_rules import ValueRules


@dataclass(frozen=True)
class Runtime:
    layout: Layout
    reactor: IReactorTime
    now: Callable[[], float]  # A steady clock that any thread may read.
    reactor_bell: Doorbell  # Asks the reactor for a turn: acks, transfer and coordination.
    drops: Drops
    faults: Faults
    value_rules: ValueRules
    loads: dict[int, float] | None  # How full each task is, if shuffles are to heed that.
    observer: Observer | None = None
