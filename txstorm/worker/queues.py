"""Makes a worker's lanes, and gives each its bounds."""

from collections.abc import Mapping
from functools import partial

from txstorm.config import MIB
from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.wire.control import LaneId
from txstorm.worker.cycles import Cycle
from txstorm.worker.lanes import UNLIMITED, AckLane, CycleLane, Doorbell, Lane, ReceiveQueue
from txstorm.worker.runtime import Runtime

# Acks get room of their own, whatever the settings say, so that they cannot jam.
ACK_BACKLOG = 2**18  # What waits for an acker that is out of reach. The rest are lost.
CYCLE_BYTES = 128 * MIB

Sources = dict[int, dict[int, OutputStream]]
"""The streams that a task subscribes to, by source task and stream number."""


class Queues:
    """The receive queues of the local executors, and the transfer queue: a lane to each task."""

    def __init__(self, runtime: Runtime, bells: Mapping[range, Doorbell], workers: int) -> None:
        self.receive_queues = {tasks: ReceiveQueue(bell) for tasks, bell in bells.items()}
        self.transfer_queue: list[Lane] = []
        members = sorted({part.cycle for part in runtime.layout.components.values() if part.cycle})
        self.cycles = {cycle: Cycle(number) for number, cycle in enumerate(members)}
        self.executor_of = {task: tasks for tasks in bells for task in tasks}
        self._runtime = runtime
        self.workers = workers
        self._lanes: dict[LaneId, Lane] = {}
        self._retired: set[Lane] = set()

    def lane_to(self, source: ComponentLayout, task: int) -> Lane:
        """The lane in which the local tasks of `source` put their tuples for `task`."""
        lane_id = (task, source.name in self._runtime.layout.component_of[task].cycle)
        if lane_id not in self._lanes:
            self._lanes[lane_id] = lane = self._make_lane(*lane_id)
            layout, is_local = self._runtime.layout, task in self.executor_of
            target = layout.component_of[task]
            # Storm's protocol has no credits, to say how fast a remote task is.
            if target.is_bolt and (is_local or not layout.has_jvms):
                lane.pace(target.settings.least_queue_size, target.concurrency)
            if is_local:
                self.queue_of(task).lanes += (lane,)
            else:
                self.transfer_queue.append(lane)
        return self._lanes[lane_id]

    def _make_lane(self, task: int, in_cycle: bool) -> Lane:
        runtime = self._runtime
        target = runtime.layout.component_of[task]
        is_local = task in self.executor_of
        if not target.is_bolt:
            # The reactor fills these and then empties them, unless a spout's thread is to.
            bell = self.queue_of(task).bell if is_local else Doorbell(lambda: None)
            on_drop = partial(runtime.drops.lose, 1, "its acker is out of reach")
            # A spout gets one verdict for each of its pending tuples, which is bound enough.
            return AckLane(task, UNLIMITED if target.is_spout else ACK_BACKLOG, bell, on_drop)
        settings = runtime.layout.settings
        if is_local:
            bell, bounds = self.queue_of(task).bell, self.share(task)
        else:
            bell, bounds = runtime.reactor_bell, (settings.transfer_size, settings.queue_bytes)
        if not in_cycle:
            return Lane(task, *bounds, bell)
        capacity, max_weight = settings.cycle_size, max(CYCLE_BYTES, 4 * settings.queue_bytes)
        lane = CycleLane(task, capacity, max_weight, bell, target.cycle, settings.cycle_stall)
        lane.on_release = runtime.reactor_bell.ring  # The reactor judges the cycle's congestion.
        self.cycles[target.cycle].watch(lane, min(bounds[0], capacity // 4), bounds[1])
        return lane

    def open_inbound_lane(self, task: int, bounds: tuple[int, int], in_cycle: bool) -> Lane:
        """Add a lane from elsewhere to the receive queue of a local task."""
        lane = Lane(task, *bounds, self.queue_of(task).bell)
        lane.in_cycle = in_cycle
        self.queue_of(task).lanes += (lane,)
        return lane

    def sources_of(self, task: int) -> Sources:
        layout = self._runtime.layout
        sources: Sources = {}
        for stream in layout.component_of[task].inputs:
            for source in layout.components[stream.component].tasks:
                sources.setdefault(source, {})[stream.number] = stream
        return sources

    def retire(self, lane: Lane) -> None:
        """Have `prune` remove an inbound lane, once what it holds is processed."""
        self._retired.add(lane)

    def prune(self) -> None:
        for lane in [lane for lane in self._retired if lane.done == lane.added]:
            self._retired.remove(lane)
            queue = self.queue_of(lane.task)
            queue.lanes = tuple(other for other in queue.lanes if other is not lane)

    def lanes(self) -> list[Lane]:
        inbound = [lane for queue in self.receive_queues.values() for lane in queue.lanes]
        return inbound + self.transfer_queue

    def queue_of(self, task: int) -> ReceiveQueue:
        return self.receive_queues[self.executor_of[task]]

    def share(self, task: int) -> tuple[int, int]:
        """One lane's part of its receive queue, in tuples and in bytes."""
        settings = self._runtime.layout.component_of[task].settings
        lanes = self.workers * len(self.executor_of[task])
        return max(1, settings.receive_size // lanes), max(1, settings.queue_bytes // lanes)
