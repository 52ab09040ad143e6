"""Where one task's tuples on one stream go."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from txstorm.errors import EmitError
from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple, new_tuple
from txstorm.wire.native.segments import SEGMENT_OVERHEAD
from txstorm.wire.native.values import UnsendableValue, ValueTooLarge
from txstorm.worker._ids import random_id
from txstorm.worker.channels.channel import Channel
from txstorm.worker.routing.groupers import Grouper, make_grouper
from txstorm.worker.runtime import Runtime

# Bounds on a tuple's bytes in a segment beside its values: for itself, and for each tree.
_TUPLE_BYTES, _TREE_BYTES = 32, 18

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
        self.intercept: Callable[..., bool] | None = None
        """Sees each row of `emit` before it is sent, and returns True to take it over."""
        self._task = task
        self._shares_roots = not layout.has_jvms  # Storm's protocol repeats them in each tuple.
        self._last_roots: bytes | None = None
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
        self._stays_local = all(target in local_tasks for target in channels)
        self._channel_at = [channels.get(task) for task in range(max(channels, default=0) + 1)]

    def emit(
        self,
        row: Any,
        parent: Tuple | None,
        trees: int,
        direct_task: int | None,
        overfilled: list[Channel] | None,
    ) -> list[int]:
        """Send `row` as a child of `parent`, which is in so many `trees`. Return its tasks."""
        values = self.values_of(row)
        packed = self.pack(values)
        nbytes = self.size_of(packed, trees)
        if trees > 1 and parent is not None:
            nbytes -= self._size_of_shared_roots(parent, trees)
        tasks = self.choose(values, direct_task)
        intercept = self.intercept
        if intercept is None or not intercept(self, values, packed, nbytes, tasks, parent):
            self.send(tasks, values, packed, nbytes, parent, overfilled)
        return tasks

    def values_of(self, values: Any) -> Sequence[Any]:
        """The list or tuple that a component's row stands for."""
        if type(values) is list or type(values) is tuple:
            return values
        return self._convert(values)

    def _convert(self, values: Any) -> list[Any]:
        if isinstance(values, (list, tuple)):
            return list(values)
        if self.stream.declared_by in type(values).__mro__:
            return [getattr(values, field) for field in self.stream.fields]
        raise self._refuse(f"a {type(values).__name__}: put the values in a list")

    def pack(self, values: Sequence[Any]) -> Any:
        """Raise `EmitError` unless `values` can go to any worker.

        Return `values` itself if none needs packing. Otherwise return a list for `_copy_for`.
        """
        if len(values) != self.stream.width:
            raise self._refuse_width(values)
        packed: Any = values
        for index, value in enumerate(values):
            if self._rules.needs_packing(value):
                if packed is values:
                    packed = list(values)
                packed[index] = self._pack_field(value, index)
        return packed

    def _pack_field(self, value: Any, index: int) -> Any:
        try:
            return self._rules.pack(value, self._max_bytes, self._stays_local)
        except ValueTooLarge:
            raise self._refuse_size(index) from None
        except UnsendableValue as error:
            field = self.stream.fields[index]
            raise self._refuse(f"a tuple whose field {field!r} holds {error}") from error.__cause__

    def size_of(self, packed: Sequence[Any], trees: int) -> int:
        """A bound on a tuple's bytes in a segment. Raise `EmitError` if no frame could hold it."""
        nbytes = _TUPLE_BYTES + _TREE_BYTES * trees
        for index, value in enumerate(packed):
            nbytes += self._rules.size_of(value)
            if nbytes > self._max_bytes:
                raise self._refuse_size(index)
        return nbytes

    def _size_of_shared_roots(self, parent: Tuple, trees: int) -> int:
        """How much of a child's size the tuple before it has counted already."""
        is_shared = self._shares_roots and parent.more_roots is self._last_roots
        self._last_roots = parent.more_roots
        return _TREE_BYTES * (trees - 1) if is_shared else 0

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

    def send(
        self,
        tasks: list[int],
        values: Sequence[Any],
        packed: Any,
        nbytes: int,
        parent: Tuple | None,
        overfilled: list[Channel] | None,
    ) -> None:
        """Put a child of `parent` in the channel to each task, as `Channel.put_values` does."""
        self.emitted += 1
        root = edge = 0
        more_roots = None
        for task in tasks:
            own = values if packed is values else self._copy_for(task, packed)
            if parent is not None and parent.root:
                root, edge, more_roots = parent.root, _add_edge(parent), parent.more_roots
            channel: Any = self._channel_at[task]
            channel.put_values(
                self.stream, self._task, own, nbytes, root, edge, more_roots, overfilled
            )
            self.transferred += 1

    def make_child(self, task: int, packed: list[Any], nbytes: int, parent: Tuple | None) -> Tuple:
        """What `send` would put in the channel to `task`. `send_children` puts it there later."""
        child = new_tuple(self.stream, self._task, self._copy_for(task, packed), nbytes)
        if parent is not None and parent.root:
            child.join_tree(parent.root, _add_edge(parent), parent.more_roots)
        return child

    def send_children(self, tasks: list[int], children: list[Tuple]) -> None:
        self.emitted += 1
        for task, child in zip(tasks, children, strict=True):
            channel: Any = self._channel_at[task]
            channel.put(child)
            self.transferred += 1

    def _copy_for(self, task: int, packed: list[Any]) -> list[Any]:
        """Values for the channel to `task`, which share nothing mutable with what was emitted."""
        return self._rules.hand_over(packed, task in self._local_tasks)

    def channels(self) -> list[Channel]:
        return [channel for channel in self._channel_at if channel is not None]

    def _refuse_width(self, values: Sequence[Any]) -> EmitError:
        return self._refuse(f"{len(values)} values, but its fields are {[*self.stream.fields]}")

    def _refuse_size(self, index: int) -> EmitError:
        return self._refuse(
            f"a tuple that its field {self.stream.fields[index]!r} makes too large: "
            f"keep it under {self._max_bytes} bytes, or raise txstorm.messaging.max.frame.bytes"
        )

    def _refuse(self, what: str) -> EmitError:
        return EmitError(
            f"{self.stream.component!r} emitted, on stream {self.stream.name!r}, {what}"
        )


def _add_edge(parent: Tuple) -> int:
    """Draw the edge of a new child, which the ack of `parent` will carry to the ackers."""
    edge = random_id()
    parent.children ^= edge
    return edge
