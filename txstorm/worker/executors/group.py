"""A worker's executors, built from its part of the assignment."""

from collections.abc import Callable, Sequence
from typing import Any

from txstorm.topology.layout import ComponentLayout
from txstorm.topology.streams import OutputStream
from txstorm.topology.system import ACKER
from txstorm.worker.channels.channel import ReceiveQueue
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.executors.acker import AckerExecutor
from txstorm.worker.executors.bolt import BoltExecutor
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.hangs import HangWatch
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.executors.threads import ExecutorThread
from txstorm.worker.monitoring.stats import ComponentStats, Stats
from txstorm.worker.monitoring.stream_stats import StreamStats
from txstorm.worker.runtime import Runtime
from txstorm.worker.tasks.acker import Acker
from txstorm.worker.tasks.bolt import BoltTask
from txstorm.worker.tasks.spout import SpoutTask
from txstorm.worker.waker import Waker


class ExecutorGroup:
    """Starts, directs and stops the executors. Only the reactor calls it."""

    def __init__(
        self,
        runtime: Runtime,
        make_driver: Callable[[ComponentLayout], Driver],
        executors: Sequence[range],
        workers: int,
    ) -> None:
        self._runtime = runtime
        components = {tasks: runtime.layout.component_of[tasks[0]] for tasks in executors}
        drivers: dict[range, Any] = {
            tasks: make_driver(part)
            for tasks, part in components.items()
            if part.component_class is not None
        }
        wakers = {tasks: Waker(lambda: None) for tasks in executors}  # An acker needs none.
        wakers |= {tasks: driver.waker for tasks, driver in drivers.items()}
        self.queues = ChannelRegistry(runtime, wakers, workers)
        self.spouts: list[SpoutExecutor] = []
        self.bolts: list[BoltExecutor] = []
        self.ackers: list[AckerExecutor] = []
        for tasks, queue in self.queues.receive_queues.items():
            if components[tasks].is_spout:
                self.spouts.append(self._make_spouts(tasks, queue))
                drivers[tasks].executor = self.spouts[-1]
            elif components[tasks].is_bolt:
                self.bolts.append(self._make_bolts(tasks, queue))
                drivers[tasks].executor = self.bolts[-1]
            elif components[tasks].name == ACKER:
                ackers = {task: Acker(runtime, task, self.queues) for task in tasks}
                self.ackers.append(AckerExecutor(runtime, queue, ackers))
        self.executors: list[Executor] = [*self.spouts, *self.bolts]
        """The executors of the spouts and bolts, without the ackers."""
        self._drivers: list[Driver] = list(drivers.values())
        self.watches = [HangWatch(driver, runtime.now) for driver in self._drivers]
        self.active = True
        """Unset to pause the spouts, whatever `direct` is told."""
        self.pausing = False
        """Set for a checkpoint's pause, which takes effect at the next `direct`."""
        self._orders = (False, False, True, 0, False)
        self._is_initialized = False
        self._bolt_tasks = [task for bolt in self.bolts for task in bolt.tasks.values()]

    def _make_spouts(self, tasks: range, queue: ReceiveQueue) -> SpoutExecutor:
        spouts = {task: SpoutTask(self._runtime, task, self.queues) for task in tasks}
        return SpoutExecutor(self._runtime, queue, spouts)

    def _make_bolts(self, tasks: range, queue: ReceiveQueue) -> BoltExecutor:
        component = self._runtime.layout.component_of[tasks[0]]
        cycle = self.queues.cycles.get(component.cycle)
        if cycle is not None:
            cycle.join(queue.waker)
        task_type = BoltTask  # The others are imported only if needed, to keep a worker small.
        if component.is_batching:
            from txstorm.worker.tasks.batching import BatchingTask

            task_type = BatchingTask
        elif component.main_method == "process_many":
            from txstorm.worker.tasks.lists import ListTask

            task_type = ListTask
        bolts = {task: task_type(self._runtime, task, self.queues) for task in tasks}
        return BoltExecutor(self._runtime, queue, bolts, cycle)

    def start(self) -> None:
        for driver in self._drivers:
            driver.start()

    def still_running(self) -> list[Driver]:
        return [driver for driver in self._drivers if driver.is_alive()]

    def report_hangs(self) -> None:
        for watch in self.watches:
            watch.check()

    def move_acks(self) -> None:
        for task in self._bolt_tasks:
            task.send_acks()
        for acker in self.ackers:
            acker.step()

    def direct(self, run_spouts: bool, flush_bolts: bool, ended_stages: int) -> None:
        draining, run_spouts = not run_spouts, run_spouts and self.active
        orders = run_spouts, flush_bolts, draining, ended_stages, self.pausing
        if self._orders == orders:
            return
        self._orders = orders
        for spout in self.spouts:
            spout.wanted, spout.pausing = run_spouts, self.pausing
        for bolt in self.bolts:
            bolt.flushing, bolt.draining = flush_bolts or self.pausing, flush_bolts and draining
            bolt.input_ended = bolt.component.stage < ended_stages
        for executor in self.executors:
            executor.queue.waker.wake()

    def note_loss(self) -> None:
        """Any pending tuple may be lost: no acker can tell where a tree has been."""
        for executor in self.ackers:
            for acker in executor.tasks.values():
                acker.lost_at = self._runtime.now()
        for spout in self.spouts:
            spout.expiry.losses += 1
            spout.queue.waker.wake()

    def note_stall(self) -> None:
        for spout in self.spouts:
            spout.expiry.stalls += 1
            spout.queue.waker.wake()

    def stop(self) -> None:
        """Have each executor clean up after the call that it is in."""
        for bolt in self.bolts:
            if bolt.draining:
                bolt.outliving.abandon()
        for executor in self.executors:
            executor.stopping = True
            executor.queue.waker.wake()
        for channel in self.queues.channels():
            channel.close()

    def is_initialized(self) -> bool:
        return self._is_initialized

    def notice_initialized(self) -> None:
        if self._is_initialized:
            return
        sources = [spout for spout in self.spouts if spout.is_source]
        if all(executor.initialized for executor in [*self.bolts, *sources]):
            for bolt in self.bolts:
                bolt.outliving.note_started()
            self._is_initialized = True

    def has_started(self) -> bool:
        """Spouts are initialized only when they first run."""
        return all(spout.initialized or not self.active for spout in self.spouts)

    def is_exhausted(self) -> bool:
        """Whether the spouts have finished, and what they emitted has left for its worker."""
        if not all(spout.exhausted for spout in self.spouts):
            return False
        tasks = [task for spout in self.spouts for task in spout.tasks.values()]
        channels = {channel for task in tasks for channel in task.outbound_channels}
        return not any(
            channel.waiting() for channel in channels.intersection(self.queues.transfer_queue)
        )

    def is_idle(self) -> bool:
        """Whether every tuple that was queued here, for this worker or another, is processed."""
        if not self.is_settled():
            return False
        # Checked last: an executor that has failed sets `stopping` before it looks idle.
        return all(one.is_idle() and not one.stopping for one in self.executors)

    def is_settled(self) -> bool:
        """Whether no tuple waits in a channel or for its confirmation, and no bolt is in a call."""
        return not self.is_calling() and all(
            not channel.unfinished() for channel in self.queues.channels()
        )

    def is_calling(self) -> bool:
        """Whether a bolt is in any call, a tick included, that no full channel holds up."""
        bolts = [driver for driver in self._drivers if driver.executor.component.is_bolt]
        return any(driver.progress() is not None for driver in bolts)

    def is_busy(self) -> bool:
        """Whether any executor's thread is at work."""
        return any(isinstance(one, ExecutorThread) and one.is_busy() for one in self._drivers)

    def activity(self) -> int:
        return sum(2 * channel.added - channel.unfinished() for channel in self.queues.channels())

    def unprocessed(self) -> int:
        """How many tuples are still queued here, unconfirmed, or untracked and not acked."""
        component_of = self._runtime.layout.component_of
        channels = [
            channel for channel in self.queues.channels() if component_of[channel.task].is_bolt
        ]
        held: int = sum(task.held_untracked for task in self._bolt_tasks)
        return held + sum(channel.unfinished() for channel in channels)

    def stream_stats(self) -> dict[range, dict[OutputStream, StreamStats]]:
        """Each executor's counts so far, by stream."""
        stream_stats = {}
        for executor in *self.executors, *self.ackers:
            parts = [task.stream_stats() for task in executor.tasks.values()]
            stream_stats[self.queues.executor_of[min(executor.tasks)]] = {
                stream: StreamStats.total(part[stream] for part in parts) for stream in parts[0]
            }
        return stream_stats

    def stats(self) -> Stats:
        by_name: dict[str, list[ComponentStats]] = {}
        for executor in sorted(self.executors, key=lambda executor: executor.component.stage):
            parts = by_name.setdefault(executor.component.name, [])
            parts += [task.stats() for task in executor.tasks.values()]
        components = {name: ComponentStats.total(parts) for name, parts in by_name.items()}
        drops = self._runtime.drops
        return Stats(components, drops.count, self._runtime.errors.survived, drops.known_restarts)
