"""Where one task's tuples on one stream go."""

from collections.abc import Callable, Collection
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.native.segments import SEGMENT_OVERHEAD
from txstorm.wire.native.values import UnsendableValue, ValueTooLarge, are_scalars, is_scalar
from txstorm.worker.channels.channel import Channel
from txstorm.worker.routing.groupers import Grouper, make_grouper
from txstorm.worker.runtime import Runtime

# Bounds on a tuple's bytes in a segment beside its values: for itself, and for each tree.
_TUPLE_BYTES = 32
_TREE_BYTES = 18

FindChannel = Callable[[ComponentLayout, int], Channel]


class Route:
    """Checks a tuple, picks its targets, and puts a copy in the channel to each."""

    def __init__(
        self,
        runtime: Runtime,
        stream: OutputStream,
        task: int,
        local_tasks: Collection[int],
        find_channel: FindChannel,
    ) -> None:
        layout = runtime.layout
        self.stream = stream
        self.emitted = 0
        self.transferred = 0
        self._task = task
        self._local_tasks = local_tasks
        self._max_bytes = layout.settings.max_frame_bytes - SEGMENT_OVERHEAD
        self._rules = runtime.value_rules
        self._is_direct = stream.direct
        self._direct_tasks: set[int] = set()
        self._groupers: list[Grouper] = []
        channels: dict[int, Channel] = {}
        source = layout.components[stream.component]
        for subscriber in layout.subscribers(stream):
            grouping = subscriber.inputs[stream]
            channels |= {target: find_channel(source, target) for target in subscriber.tasks}
            if grouping.kind == "direct":
                self._is_direct = True
                self._direct_tasks.update(subscriber.tasks)
            else:
                self._groupers.append(
                    make_grouper(
                        grouping, stream, subscriber.tasks, local_tasks, self._rules, runtime.loads
                    )
                )
        self._channel_at = [channels.get(task) for task in range(max(channels, default=0) + 1)]

    def as_list(self, values: Any) -> list[Any]:
        if type(values) is list:
            return values
        if isinstance(values, (list, tuple)):
            return list(values)
        if self.stream.declared_by in type(values).__mro__:
            return [getattr(values, field) for field in self.stream.fields]
        raise self._refuse(f"a {type(values).__name__}: put the values in a list")

    def pack(self, values: list[Any]) -> list[Any]:
        """Raise `EmitError` unless `values` can go to any worker. Return them for `check` and
        `make_tuple`: the same list if it holds only scalars, or else one with the others packed.
        """
        if len(values) != len(self.stream.fields):
            raise self._refuse(f"{len(values)} values, but its fields are {[*self.stream.fields]}")
        packed = values
        for index in range(len(values)):
            if not is_scalar(values[index]) or self._rules.always_serialize:
                if packed is values:
                    packed = list(values)
                packed[index] = self._pack_field(values[index], index)
        return packed

    def _pack_field(self, value: Any, index: int) -> Any:
        try:
            return self._rules.pack(value, self._max_bytes)
        except ValueTooLarge:
            raise self._refuse_size(index) from None
        except UnsendableValue as error:
            field = self.stream.fields[index]
            raise self._refuse(f"a tuple whose field {field!r} holds {error}") from error.__cause__

    def check(self, packed: list[Any], trees: int) -> int:
        """Raise `EmitError` if the tuple is too large. Return its size."""
        nbytes = _TUPLE_BYTES + _TREE_BYTES * trees
        for index in range(len(packed)):
            nbytes += self._rules.size_of(packed[index])
            if nbytes > self._max_bytes:
                raise self._refuse_size(index)
        return nbytes

    def size_of_trees(self, trees: int) -> int:
        return _TREE_BYTES * trees

    def choose(self, values: list[Any], direct_task: int | None) -> list[int]:
        """The tasks that get `values`, in a list that the caller must not change."""
        if direct_task is not None:
            return self._choose_direct(direct_task)
        if self._is_direct:
            raise self._refuse("a tuple with no direct_task, but the stream is direct: name a task")
        if len(self._groupers) == 1:
            grouper = self._groupers[0]
            return grouper.choose(values)
        tasks = []
        for grouper in self._groupers:
            tasks += grouper.choose(values)
        return tasks

    def _choose_direct(self, task: int) -> list[int]:
        if task in self._direct_tasks:
            return [int(task)]
        reason = "does not subscribe to it"
        if task in [channel.task for channel in self.channels()]:
            reason = "subscribes with another grouping than Grouping.DIRECT"
        raise self._refuse(
            f"a tuple directly to task {task!r}, which {reason}: "
            f"its direct subscribers are the tasks {sorted(self._direct_tasks)}"
        )

    def make_tuple(self, packed: list[Any], nbytes: int, task: int) -> Tuple:
        """A tuple for `task`. Once delivered, it shares nothing mutable with what was emitted."""
        if not are_scalars(packed):
            packed = self._rules.copy(packed, task in self._local_tasks)
        return new_tuple(self.stream, self._task, packed, nbytes)

    def deliver(self, task: int, tup: Tuple) -> None:
        channel: Any = self._channel_at[task]
        channel.put(tup)
        self.transferred += 1

    def deliver_at_once(self, task: int, tup: Tuple, overfilled: list[Channel]) -> None:
        """Do not wait for room. If there was none, note the channel in `overfilled`."""
        channel: Any = self._channel_at[task]
        if channel.is_full():
            overfilled.append(channel)
        channel.add(tup)
        self.transferred += 1

    def channels(self) -> list[Channel]:
        return [channel for channel in self._channel_at if channel is not None]

    def _refuse_size(self, index: int) -> EmitError:
        return self._refuse(
            f"a tuple that its field {self.stream.fields[index]!r} makes too large: "
            f"keep it under {self._max_bytes} bytes, or raise txstorm.messaging.max.frame.bytes"
        )

    def _refuse(self, what: str) -> EmitError:
        return EmitError(
            f"{self.stream.component!r} emitted, on stream {self.stream.name!r}, {what}"
        )
