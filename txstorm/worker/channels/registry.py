"""Makes a worker's channels, and gives each its bounds."""

from collections.abc import Mapping
from functools import partial

from txstorm.config import MIB
from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.wire.native.control import ChannelId
from txstorm.worker.channels.channel import (
    UNLIMITED,
    AckChannel,
    Channel,
    CycleChannel,
    ReceiveQueue,
)
from txstorm.worker.channels.cycles import Cycle
from txstorm.worker.runtime import Runtime
from txstorm.worker.waker import Waker

# Acks get room of their own, whatever the settings say, so that they cannot jam.
ACK_BACKLOG = 2**18  # Acks past this many, for an acker that is out of reach, are lost.
CYCLE_BYTES = 128 * MIB

Sources = dict[int, dict[int, OutputStream]]
"""The streams that a task subscribes to, by source task and stream number."""


class ChannelRegistry:
    """The receive queues of the local executors, and the transfer queue: a channel to each task."""

    def __init__(self, runtime: Runtime, wakers: Mapping[range, Waker], workers: int) -> None:
        self.receive_queues = {tasks: ReceiveQueue(waker) for tasks, waker in wakers.items()}
        self.transfer_queue: list[Channel] = []
        members = sorted({part.cycle for part in runtime.layout.components.values() if part.cycle})
        self.cycles = {cycle: Cycle(number) for number, cycle in enumerate(members)}
        self.executor_of = {task: tasks for tasks in wakers for task in tasks}
        self._runtime = runtime
        self.workers = workers
        self._channels: dict[ChannelId, Channel] = {}
        self._retired: set[Channel] = set()

    def channel_to(self, source: ComponentLayout, task: int) -> Channel:
        """The channel in which the local tasks of `source` put their tuples for `task`."""
        channel_id = (task, source.name in self._runtime.layout.component_of[task].cycle)
        if channel_id not in self._channels:
            self._channels[channel_id] = channel = self._make_channel(*channel_id)
            layout, is_local = self._runtime.layout, task in self.executor_of
            target = layout.component_of[task]
            # Storm's protocol has no credits, to say how fast a remote task is.
            if target.is_bolt and (is_local or not layout.has_jvms):
                channel.pace(target.settings.least_queue_size, target.concurrency)
            if is_local:
                self.queue_of(task).channels += (channel,)
            else:
                self.transfer_queue.append(channel)
        return self._channels[channel_id]

    def _make_channel(self, task: int, in_cycle: bool) -> Channel:
        runtime = self._runtime
        target = runtime.layout.component_of[task]
        is_local = task in self.executor_of
        if not target.is_bolt:
            # The reactor fills ack channels. It also empties all but a local spout's, so only
            # that channel has a consumer to wake.
            waker = self.queue_of(task).waker if is_local else Waker(lambda: None)
            on_drop = partial(runtime.drops.lose, 1, "its acker is out of reach")
            # A spout gets one verdict for each of its pending tuples, which is bound enough.
            return AckChannel(task, UNLIMITED if target.is_spout else ACK_BACKLOG, waker, on_drop)
        settings = runtime.layout.settings
        if is_local:
            waker, bounds = self.queue_of(task).waker, self.share(task)
        else:
            waker, bounds = runtime.reactor_waker, (settings.transfer_size, settings.queue_bytes)
        if not in_cycle:
            return Channel(task, *bounds, waker)
        capacity, max_bytes = settings.cycle_size, max(CYCLE_BYTES, 4 * settings.queue_bytes)
        channel = CycleChannel(task, capacity, max_bytes, waker, target.cycle, settings.cycle_stall)
        # The reactor judges the cycle's congestion.
        channel.on_release = runtime.reactor_waker.wake
        self.cycles[target.cycle].watch(channel, min(bounds[0], capacity // 4), bounds[1])
        return channel

    def open_inbound_channel(self, task: int, bounds: tuple[int, int], in_cycle: bool) -> Channel:
        """Add a channel from elsewhere to the receive queue of a local task."""
        channel = Channel(task, *bounds, self.queue_of(task).waker)
        channel.in_cycle = in_cycle
        self.queue_of(task).channels += (channel,)
        return channel

    def sources_of(self, task: int) -> Sources:
        layout = self._runtime.layout
        sources: Sources = {}
        for stream in layout.component_of[task].inputs:
            for source in layout.components[stream.component].tasks:
                sources.setdefault(source, {})[stream.number] = stream
        return sources

    def retire(self, channel: Channel) -> None:
        """Have `prune` remove an inbound channel, once what it holds is processed."""
        self._retired.add(channel)

    def prune(self) -> None:
        for channel in [channel for channel in self._retired if not channel.unfinished()]:
            self._retired.remove(channel)
            queue = self.queue_of(channel.task)
            queue.channels = tuple(other for other in queue.channels if other is not channel)

    def channels(self) -> list[Channel]:
        inbound = [channel for queue in self.receive_queues.values() for channel in queue.channels]
        return inbound + self.transfer_queue

    def queue_of(self, task: int) -> ReceiveQueue:
        return self.receive_queues[self.executor_of[task]]

    def share(self, task: int) -> tuple[int, int]:
        """One channel's part of its receive queue, in tuples and in bytes."""
        settings = self._runtime.layout.component_of[task].settings
        channels = self.workers * len(self.executor_of[task])
        return max(1, settings.receive_size // channels), max(1, settings.queue_bytes // channels)
