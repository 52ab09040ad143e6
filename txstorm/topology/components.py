"""The classes that spouts and bolts extend."""

import logging
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, ClassVar, Literal, Protocol

from txstorm.topology.context import TopologyContext
from txstorm.topology.records import Record
from txstorm.topology.specs import ComponentSpec, Inputs, Outputs
from txstorm.topology.tuples import Tuple

Values = list[Any] | tuple[Any, ...] | Record
Role = Literal["source", "sink", "stateful"]
"""The kinds of component that have a part in a checkpoint."""
MaybeAsync = Any
"""What a method returns that may be overridden with `def` or `async def`."""


class SpoutOutput(Protocol):
    """What a worker gives a spout."""

    def emit(
        self,
        tup: Values,
        tup_id: object,
        stream: str | None,
        direct_task: int | None,
        need_task_ids: bool,
    ) -> list[int] | None: ...
    def emit_many(
        self,
        rows: Iterable[Values],
        tup_ids: Iterable[object] | None,
        stream: str | None,
        direct_task: int | None,
    ) -> None: ...
    def finish(self) -> None: ...
    def replay(self, tup_id: object, delay: float) -> None: ...
    def dismiss(self, tup_id: object) -> None: ...
    def abandon(self, tup_id: object) -> None: ...
    def back_off(self, tup_id: object, max_fails: int, seconds: float) -> None: ...


class BoltOutput(Protocol):
    """What a worker gives a bolt."""

    def emit(
        self,
        tup: Values,
        stream: str | None,
        anchors: Iterable[Tuple] | None,
        direct_task: int | None,
        need_task_ids: bool,
    ) -> list[int] | None: ...
    def emit_many(
        self,
        rows: Iterable[Values],
        stream: str | None,
        anchors: Iterable[Tuple] | None,
        direct_task: int | None,
    ) -> None: ...
    def ack(self, tup: Tuple) -> None: ...
    def fail(self, tup: Tuple) -> None: ...
    def reset_timeout(self, tup: Tuple) -> None: ...


class Component:
    """What spouts and bolts share. Each task is one instance, called from one thread."""

    outputs: ClassVar[Outputs] = ()
    """The field names of the default stream or a class that declares them, and any `Stream`s."""
    par: ClassVar[int] = 1
    """How many executors run it, unless its spec says."""
    config: ClassVar[Mapping[str, Any]] = {}
    """Settings for this component alone."""
    exit_on_exception = True
    """Whether an uncaught exception ends the worker. If not, it is logged and work goes on."""

    _role: ClassVar[Role | None] = None

    task_id: int
    component_name: str
    logger: logging.Logger

    def initialize(self, conf: dict[str, Any], context: TopologyContext) -> MaybeAsync:
        """Called first, once `task_id`, `component_name` and `logger` are set."""

    def cleanup(self) -> MaybeAsync:
        """Called last, at any orderly shutdown. It cannot emit."""


class Spout(Component):
    """A source of tuples."""

    concurrency: ClassVar[int] = 1
    """If `next_tuple` is `async def`, how many calls of it each task may have in flight."""

    time: ClassVar[str | None] = None
    """The field of the default stream that holds each tuple's event time, if any does."""
    time_unit: ClassVar[str] = "s"
    """What a number in that field counts since 1970: "s", "ms", "us" or "ns"."""
    max_delay: ClassVar[float | timedelta] = 0
    """By how many seconds a time may be behind the highest in its partition, and not be late."""
    max_ahead: ClassVar[float | timedelta] = 900
    """By how many seconds a time may be ahead of the wall clock, and not be taken for late."""
    idle_secs: ClassVar[float | timedelta | None] = 30
    """For how long a partition with nothing to read holds the watermark back. None is for ever."""

    _output: SpoutOutput

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        *,
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> ComponentSpec:
        """Place this spout in a `Topology`."""
        return ComponentSpec(cls, name, (), par, config)

    def next_tuple(self) -> MaybeAsync:
        """Emit the next tuple, if there is one. It may block, but acks wait while it does."""
        raise NotImplementedError(f"{type(self).__name__} needs a next_tuple method")

    def ack(self, tup_id: Any) -> MaybeAsync:
        """The tuple emitted with `tup_id`, and all that came of it, has been processed."""

    def fail(self, tup_id: Any) -> MaybeAsync:
        """That tuple failed. It is lost unless the spout replays it or calls `dismiss`."""
        self._output.abandon(tup_id)

    def activate(self) -> MaybeAsync:
        """Called before `next_tuple` starts or resumes."""

    def deactivate(self) -> MaybeAsync:
        """Called when `next_tuple` is paused, because a worker is stopping."""

    def emit(
        self,
        tup: Values,
        tup_id: object = None,
        stream: str | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        """Send a tuple, tracked if it has a `tup_id`.

        It waits while a target's queue is full, and in a long call also at the pending limit.
        """
        return self._output.emit(tup, tup_id, stream, direct_task, need_task_ids)

    def emit_many(
        self,
        rows: Iterable[Values],
        tup_ids: Iterable[object] | None = None,
        stream: str | None = None,
        direct_task: int | None = None,
    ) -> None:
        """Send each row as `emit` would. If there are `tup_ids`, each row takes the next one."""
        self._output.emit_many(rows, tup_ids, stream, direct_task)

    def replay(self, tup_id: object, delay: float = 0) -> None:
        """Send a failed tuple again, as it was, in `delay` seconds. The end of input waits."""
        self._output.replay(tup_id, delay)

    def dismiss(self, tup_id: object) -> None:
        """Say that a failed tuple is dealt with, as by setting it aside, and so is not lost."""
        self._output.dismiss(tup_id)

    def finish(self) -> None:
        """End this task's input. It still gets `ack` and `fail`, and may replay."""
        self._output.finish()


class ReliableSpout(Spout):
    """A spout whose failed tuples are sent again. Each needs a `tup_id`."""

    max_fails = 3
    """How often a tuple is replayed before the spout gives it up."""
    backoff_secs: float = 1
    """The wait before a tuple's second replay. It doubles for each later one, up to a minute."""

    def fail(self, tup_id: Any) -> MaybeAsync:
        self._output.back_off(tup_id, self.max_fails, self.backoff_secs)

    def give_up(self, tup_id: Any, values: Any) -> MaybeAsync:
        """Called when its last replay has failed. It is lost unless this calls `dismiss`."""


class Bolt(Component):
    """A step that takes tuples, and may emit more. The flags are read once, after `initialize`."""

    auto_anchor = True
    """Whether what `process` emits is anchored to its input."""
    auto_ack = True
    """Whether the input is acked when `process` returns."""
    auto_fail = True
    """Whether the input is failed when `process` raises."""
    retries: ClassVar[int] = 0
    """How often `process` is called again with a tuple at which it has raised."""
    backoff_secs: ClassVar[float] = 0.1
    """The wait before the first retry. It doubles for each later one, up to a minute."""
    dead_letters: ClassVar[bool] = False
    """Whether a tuple whose last attempt raised goes to the stream "dead_letters", and is acked."""
    concurrency: ClassVar[int] = 100
    """If `process` is `async def`, how many calls of it each task may have in flight."""

    _output: BoltOutput

    @classmethod
    def spec(
        cls,
        name: str | None = None,
        inputs: Inputs = (),
        par: int | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> ComponentSpec:
        """Place this bolt in a `Topology`. `inputs` may map each source to its `Grouping`."""
        return ComponentSpec(cls, name, inputs, par, config)

    def process(self, tup: Tuple) -> MaybeAsync:
        """Handle one tuple. It may block, unless it is `async def`."""
        raise NotImplementedError(f"{type(self).__name__} needs a process method")

    def process_many(self, tups: list[Tuple]) -> MaybeAsync:
        """Write this in place of `process`, to get whatever is waiting: 1 to 1,024 tuples.

        `auto_anchor`, `auto_ack` and `auto_fail` then apply to the whole list.
        """
        raise NotImplementedError(f"{type(self).__name__} has no process_many method")

    def process_tick(self, tup: Tuple) -> MaybeAsync:
        """Called every `topology.tick.tuple.freq.secs`, if that is set."""

    def flush_batches(self) -> MaybeAsync:
        """Finish any tuples held for later: the spouts have stopped, and may be waiting on them.

        Called whenever the bolt then runs out of input, so more may follow.
        """

    def end_of_input(self) -> MaybeAsync:
        """Called once, when no more input can come. It may emit."""

    def emit(
        self,
        tup: Values,
        stream: str | None = None,
        anchors: Iterable[Tuple] | None = None,
        direct_task: int | None = None,
        need_task_ids: bool = False,
    ) -> list[int] | None:
        """Send a tuple. It waits while a target's queue is full.

        Any thread may emit, but only the one that is in `process` anchors automatically.
        """
        return self._output.emit(tup, stream, anchors, direct_task, need_task_ids)

    def emit_many(
        self,
        rows: Iterable[Values],
        stream: str | None = None,
        anchors: Iterable[Tuple] | None = None,
        direct_task: int | None = None,
    ) -> None:
        """Send each row as `emit` would, all with the same anchors."""
        self._output.emit_many(rows, stream, anchors, direct_task)

    def ack(self, tup: Tuple) -> None:
        """Report `tup` as processed. Only a tuple's first ack or fail counts."""
        self._output.ack(tup)

    def fail(self, tup: Tuple) -> None:
        """Fail `tup`, and so the spout tuples that it came from."""
        self._output.fail(tup)

    def reset_timeout(self, tup: Tuple) -> None:
        """Say that work on `tup` goes on: its spout tuples' timeouts start again."""
        self._output.reset_timeout(tup)
