"""Windows, and the bolt that keeps an accumulator for each."""

import inspect
from collections.abc import Callable, Mapping
from datetime import timedelta
from math import gcd
from typing import Any, ClassVar, NamedTuple

from txstorm.errors import TopologyError
from txstorm.topology.class_checks import refuse_yield
from txstorm.topology.event_time import SECOND, micros_of
from txstorm.topology.stateful import StatefulBolt
from txstorm.topology.tuples import Tuple

Length = float | timedelta
MAX_PANES = 100_000  # In one sliding window.


class Window(NamedTuple):
    """Covers `start <= t < end`. Each is of the kind that the tuples' times are."""

    start: Any
    end: Any


class WindowKind:
    """A way to put tuples in windows. Its lengths are in microseconds."""

    def __init__(self, wall_clock: bool) -> None:
        self.wall_clock = wall_clock

    def hold_back(self, watermark: int) -> int:
        """A time before which no window that is still open has a result."""
        return watermark

    def _show(self, *arguments: str) -> str:
        wall_clock = ["wall_clock=True"] if self.wall_clock else []
        return f"{type(self).__name__}({', '.join([*arguments, *wall_clock])})"


class Sliding(WindowKind):
    """Windows of one `length`, of which one starts `every` so often, counting from 1970.

    `offset` moves them all later. With `wall_clock`, a tuple's time is when it arrives.
    """

    def __init__(
        self, length: Length, every: Length, *, offset: Length = 0, wall_clock: bool = False
    ) -> None:
        super().__init__(wall_clock)
        self.length = micros_of(length, "a window's length")
        self.every = micros_of(every, "a window's every")
        self.offset = micros_of(offset, "a window's offset", may_be_zero=True) % self.every
        self.pane = gcd(self.length, self.every)
        """The longest step that no window starts or ends inside."""
        if self.every > self.length:
            raise TopologyError(f"{self} would leave tuples in no window: lower its every")
        if self.length > self.pane * MAX_PANES:
            raise TopologyError(
                f"{self} slides in over {MAX_PANES:,} steps: "
                "give it a larger every, of which its length is a multiple"
            )

    def first_end_after(self, micros: int) -> int:
        return micros + self.every - (micros - self.offset - self.length) % self.every

    def hold_back(self, watermark: int) -> int:
        return self.first_end_after(watermark) - self.length

    def __repr__(self) -> str:
        every = [] if isinstance(self, Tumbling) else [f"every={_seconds(self.every)}"]
        offset = [f"offset={_seconds(self.offset)}"] if self.offset else []
        return self._show(_seconds(self.length), *every, *offset)


class Tumbling(Sliding):
    """Windows of one `length`, end to end, counting from 1970. The options are `Sliding`'s."""

    def __init__(self, length: Length, *, offset: Length = 0, wall_clock: bool = False) -> None:
        super().__init__(length, length, offset=offset, wall_clock=wall_clock)


class Session(WindowKind):
    """A window for each run of a key's tuples. It ends `gap` after the last of them."""

    def __init__(self, gap: Length, *, wall_clock: bool = False) -> None:
        super().__init__(wall_clock)
        self.gap = micros_of(gap, "a session's gap")

    def hold_back(self, watermark: int) -> int:
        return watermark - self.gap  # That of its last tuple. Its start may be any time before.

    def __repr__(self) -> str:
        return self._show(f"gap={_seconds(self.gap)}")


class CountWindow(WindowKind):
    """Windows of `size` tuples of a key, of which one starts `every` so many tuples.

    Its `start` is its first tuple's time, and its `end` is the time at which it closes. One that is
    not full closes `within` so many seconds of its start, or else at the end of input.
    """

    def __init__(
        self,
        size: int,
        every: int | None = None,
        *,
        within: Length | None = None,
        wall_clock: bool = False,
    ) -> None:
        super().__init__(wall_clock)
        self.size, self.every = size, size if every is None else every
        if not (type(size) is type(self.every) is int and 1 <= self.every <= size):
            raise TopologyError(
                f"a CountWindow needs whole numbers with 1 <= every <= size, not a size of "
                f"{size!r} and an every of {self.every!r}"
            )
        self.within = None if within is None else micros_of(within, "a window's within")

    def __repr__(self) -> str:
        within = [] if self.within is None else [f"within={_seconds(self.within)}"]
        return self._show(str(self.size), f"every={self.every}", *within)


class WindowedBolt(StatefulBolt):
    """Folds each key's tuples into an accumulator for each window, and keeps no tuple.

    Set `time` and `window`, and write `add` and `process_window`. `state` and timers are its own
    to use, and `migrate` is given accumulators too.
    """

    window: ClassVar[WindowKind]
    """A `Tumbling`, a `Sliding`, a `Session` or a `CountWindow`."""
    in_order: ClassVar[bool] = False
    """Whether tuples wait for the watermark, so that `add` gets them in the order of their times.

    Set it if that order could change a result, as for a list, a first value or a sum of floats.
    """
    early_secs: ClassVar[Length | None] = None
    """How often, by the wall clock, `process_early` is called for each window that has changed."""

    _has_windows = True
    _add_to_windows: Callable[[Tuple], None]

    def add(self, accumulator: Any, tup: Tuple) -> Any:
        """Return the accumulator with `tup` in it. It is None for a window's first tuple."""
        raise NotImplementedError(f"{type(self).__name__} needs an add method")

    def merge(self, one: Any, other: Any) -> Any:
        """Return two accumulators as one. `one` is the earlier, and either may be changed.

        Sessions need this. With it, a sliding window calls `add` only once for each tuple.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a merge method")

    def process_window(self, key: Any, window: Window, accumulator: Any) -> None:
        """A window has closed. With `Grouping.GLOBAL`, the key is None."""
        raise NotImplementedError(f"{type(self).__name__} needs a process_window method")

    def process_early(self, key: Any, window: Window, accumulator: Any) -> None:
        """Look at a copy of an open window's accumulator. See `early_secs`."""
        raise NotImplementedError(f"{type(self).__name__} needs a process_early method")

    def process(self, tup: Tuple) -> None:
        self._add_to_windows(tup)

    @classmethod
    def describe(cls, conf: Mapping[str, Any]) -> dict[str, str]:
        panes = " in panes" if cls._has_panes() else ""
        return {"window": f"{getattr(cls, 'window', None)}{panes}"}

    @classmethod
    def _has_panes(cls) -> bool:
        window = getattr(cls, "window", None)
        return (
            isinstance(window, Sliding) and window.every < window.length and cls._overrides("merge")
        )

    @classmethod
    def _overrides(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(WindowedBolt, method)

    @classmethod
    def _sorts_tuples(cls) -> bool:
        return cls.in_order or isinstance(getattr(cls, "window", None), CountWindow)

    @classmethod
    def _hold_back(cls, watermark: int) -> int:
        return cls.window.hold_back(watermark)

    @classmethod
    def _check_place(cls, layout: Any) -> None:
        name, window = cls.__name__, getattr(cls, "window", None)
        if not isinstance(window, WindowKind):
            raise TopologyError(f"{name}.window must be such as Tumbling(60), not {window!r}")
        if window.wall_clock == (cls.time is not None):
            raise TopologyError(
                f"{name} needs one source of time: either name a field, as in time = 'ts', "
                "or give its window wall_clock=True"
            )
        needed = ["add", "process_window"]
        if isinstance(window, Session) and not (window.wall_clock or cls.in_order):
            needed.append("merge")
        if cls.early_secs is not None:
            micros_of(cls.early_secs, f"{name}.early_secs")
            needed.append("process_early")
        for method in needed:
            if not cls._overrides(method):
                raise TopologyError(f"{name} needs a method named {method}, for {window}")
        if cls._overrides("process_many"):
            raise TopologyError(f"{name} cannot have process_many: write add")
        refuse_yield(cls, "merge", *needed)
        for method in "process", "merge", *needed:
            if inspect.iscoroutinefunction(getattr(cls, method)):
                raise TopologyError(f"{name}.{method} cannot be async: await in a later bolt")


def _seconds(micros: int) -> str:
    return str(micros / SECOND if micros % SECOND else micros // SECOND)
