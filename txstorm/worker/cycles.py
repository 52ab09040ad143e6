"""Keeps a cycle from jamming, by admitting no new work while it is congested in any worker."""

from txstorm.worker.lanes import Doorbell, Lane


class Cycle:
    """This worker's share of one cycle."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.admitting = True
        self._lanes: list[tuple[Lane, int, int]] = []
        self._bells: list[Doorbell] = []

    def watch(self, lane: Lane, usual_capacity: int, usual_weight: int) -> None:
        self._lanes.append((lane, usual_capacity, usual_weight))

    def join(self, executor_bell: Doorbell) -> None:
        self._bells.append(executor_bell)

    def is_congested(self) -> bool:
        return any(
            lane.waiting() > capacity or lane.weight > weight
            for lane, capacity, weight in self._lanes
        )

    def admit(self, admitting: bool) -> None:
        reopened = admitting and not self.admitting
        self.admitting = admitting
        if reopened:
            for bell in self._bells:
                bell.ring()
