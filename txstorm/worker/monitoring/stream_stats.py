"""What a task counts for one stream."""

from collections.abc import Iterable

_FIELDS = (
    *("emitted", "transferred", "executed", "acked", "failed"),
    *("execute_seconds", "execute_samples", "ack_seconds", "ack_samples"),
)


class StreamStats:
    """Exact counts, and the times of a sample: in `process`, and from emit or arrival to ack."""

    def __init__(self) -> None:
        self.emitted = self.transferred = self.executed = self.acked = self.failed = 0
        self.execute_seconds = self.ack_seconds = 0.0
        self.execute_samples = self.ack_samples = 0

    def time_execute(self, seconds: float) -> None:
        self.execute_seconds += seconds
        self.execute_samples += 1

    def time_ack(self, seconds: float) -> None:
        self.ack_seconds += seconds
        self.ack_samples += 1

    @staticmethod
    def total(parts: Iterable["StreamStats"]) -> "StreamStats":
        total = StreamStats()
        for part in parts:
            for name in _FIELDS:
                setattr(total, name, getattr(total, name) + getattr(part, name))
        return total

    def since(self, earlier: "StreamStats") -> "StreamStats":
        change = StreamStats()
        for name in _FIELDS:
            setattr(change, name, getattr(self, name) - getattr(earlier, name))
        return change
