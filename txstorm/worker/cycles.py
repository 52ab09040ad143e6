"""Keeps a cycle from jamming, by admitting no new work while it is congested in any worker."""

from txstorm.worker.lanes import Doorbell, Lane


class Cycle:
    """This worker's share of one cycle."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._open = True
        self._asked = False
        self._lanes: list[tuple[Lane, int, int]] = []
        self._bells: list[Doorbell] = []

    def watch(self, lane: Lane, usual_capacity: int, usual_weight: int) -> None:
        self._lanes.append((lane, usual_capacity, usual_weight))

    def join(self, executor_bell: Doorbell) -> None:
        self._bells.append(executor_bell)

    def is_congested(self) -> bool:
        return any(
            lane.waiting() > min(capacity, lane.capacity) or lane.weight > weight
            for lane, capacity, weight in self._lanes
        )

    def admits(self) -> bool:
        """Asked by a member, before each tuple that it takes from outside the cycle."""
        self._asked = True  # Set first, so that the reactor cannot miss it.
        return self._open and not self.is_congested()

    def update(self, congested_anywhere: bool) -> None:
        self._open = not congested_anywhere
        if self._open and self._asked:
            self._asked = False
            for bell in self._bells:
                bell.ring()
