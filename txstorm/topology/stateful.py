"""A bolt whose memory outlives its worker."""

from collections.abc import Hashable, Mapping, MutableMapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, Protocol

from txstorm.errors import TopologyError
from txstorm.topology.components import Bolt, MaybeAsync

MAX_SECONDS = 10**11  # The year 5138. In milliseconds, any time since 1973 is more.


class TimerService(Protocol):
    """What a worker gives a stateful bolt, beside its state."""

    def set_timer(self, key: Hashable, at: float | datetime) -> None: ...
    def cancel_timer(self, key: Hashable, at: float | datetime) -> None: ...
    def current_time(self) -> float: ...


class StatefulBolt(Bolt):
    """A bolt with keyed state and timers, which checkpoints keep through any crash.

    Each input must be grouped by fields, which are the key, or with `Grouping.GLOBAL`.
    """

    state_ttl: ClassVar[float | timedelta | None] = None
    """For how many seconds a key is kept after its value was last changed. By default, for ever."""
    state_version: ClassVar[int] = 1
    """Raise this when the values change their shape, and write `migrate`."""
    time: ClassVar[str | Sequence[str] | None] = None
    """The field that holds a tuple's event time, or a list with one for each input.

    Tuples then wait for the watermark, and come in the order of their times. Timers and `state_ttl`
    go by those times too. A tuple from behind the watermark goes to the stream "late".
    """
    time_unit: ClassVar[str | None] = None
    """What a number in that field counts. By default, the same as at the source."""

    state: MutableMapping[Any, Any]
    """From each of this task's keys to any value that a tuple can carry.

    A value may be changed in place, but only during the call that has read it.
    """

    _role = "stateful"
    _timers: TimerService
    _has_windows = False
    _has_finite_timers = False  # Whether timers that set timers are sure to stop of themselves.
    _takes_last_input_first = False  # Of tuples with the same key and time.

    def set_timer(self, key: Hashable, at: float | datetime) -> None:
        """Have `process_timer` called at a time, in seconds since 1970. A key may have several."""
        self._timers.set_timer(key, at)

    def cancel_timer(self, key: Hashable, at: float | datetime) -> None:
        """Remove that timer, if it is set."""
        self._timers.cancel_timer(key, at)

    def current_time(self) -> float:
        """The time that timers go by, in seconds since 1970. A harness moves it by hand.

        With `time`, it is that of the tuple or the timer in hand, and otherwise the watermark.
        """
        return self._timers.current_time()

    def process_timer(self, key: Any, at: float) -> MaybeAsync:
        """A timer is due. It may use the state, emit, and set timers."""
        raise NotImplementedError(f"{type(self).__name__} needs a process_timer method")

    def migrate(self, key: Any, value: Any, version: int) -> Any:
        """Return today's form of a value that was stored at an earlier `state_version`."""
        raise NotImplementedError(f"{type(self).__name__} needs a migrate method")

    @classmethod
    def describe(cls, conf: Mapping[str, Any]) -> dict[str, str]:
        """What gives the stored state its meaning. A checkpoint is refused if this has changed."""
        return {}

    @classmethod
    def _check_place(cls, layout: Any) -> None:
        """Raise `TopologyError` if it cannot work as its `ComponentLayout` places it."""

    @classmethod
    def _sorts_tuples(cls) -> bool:
        """With `time`, whether its tuples wait for the watermark."""
        return True

    @classmethod
    def _hold_back(cls, watermark: int) -> int:
        """The watermark of its results, which may have times from before its own."""
        return watermark


def seconds_of(length: object, name: str) -> float:
    """A length of time, which an author may give in seconds or as a `timedelta`."""
    seconds = length.total_seconds() if isinstance(length, timedelta) else length
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < 1e12:
        raise TopologyError(f"{name} must be seconds above 0, or a timedelta, not {length!r}")
    return seconds
