"""Where one task's tuples on one stream go."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.native.segments import SEGMENT_OVERHEAD
from txstorm.wire.native.values import UnsendableValue, ValueTooLarge, is_scalar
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
        self._sole_grouper = self._groupers[0] if len(self._groupers) == 1 else None
        self._channel_at = [channels.get(task) for task in range(max(channels, default=0) + 1)]

    def values_of(self, values: Any) -> Sequence[Any]:
        """The list or tuple that a component's row stands for."""
        if type(values) is list or type(values) is tuple:
            return values
        if isinstance(values, (list, tuple)):
            return list(values)
        if self.stream.declared_by in type(values).__mro__:
            return [getattr(values, field) for field in self.stream.fields]
        raise self._refuse(f"a {type(values).__name__}: put the values in a list")

    def blank_tuple(self) -> Tuple:
        """A blank tuple. A channel copies what it is given, so one will do for many emits."""
        return new_tuple(self.stream, self._task, None, 0)

    def pack(self, values: Sequence[Any], trees: int, tup: Tuple) -> Any:
        """Raise `EmitError` unless `values` can go to any worker, and give `tup` their size.

        Return `values` itself if they are all scalars. Otherwise return a list for `copy_for`.
        """
        if len(values) != self.stream.width:
            raise self._refuse(f"{len(values)} values, but its fields are {[*self.stream.fields]}")
        packed: Any = values
        tup.nbytes = _TUPLE_BYTES + _TREE_BYTES * trees
        for index in range(self.stream.width):
            value = values[index]
            if not is_scalar(value) or self._rules.always_serialize:
                if packed is values:
                    packed = list(values)
                value = packed[index] = self._pack_field(value, index)
            tup.nbytes += self._rules.size_of(value)
            if tup.nbytes > self._max_bytes:
                raise self._refuse_size(index)
        return packed

    def _pack_field(self, value: Any, index: int) -> Any:
        try:
            return self._rules.pack(value, self._max_bytes)
        except ValueTooLarge:
            raise self._refuse_size(index) from None
        except UnsendableValue as error:
            field = self.stream.fields[index]
            raise self._refuse(f"a tuple whose field {field!r} holds {error}") from error.__cause__

    def size_of_trees(self, trees: int) -> int:
        return _TREE_BYTES * trees

    def choose(self, values: Sequence[Any], direct_task: int | None) -> list[int]:
        """The tasks that get `values`, in a list that the caller must not change."""
        if direct_task is not None:
            return self._choose_direct(direct_task)
        if self._is_direct:
            raise self._refuse("a tuple with no direct_task, but the stream is direct: name a task")
        if self._sole_grouper is not None:
            return self._sole_grouper.choose(values)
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

    def copy_for(self, task: int, packed: list[Any]) -> list[Any]:
        """Values for the channel to `task`, which share nothing mutable with what was emitted."""
        return self._rules.hand_over(packed, task in self._local_tasks)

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
