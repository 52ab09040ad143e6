"""Describes a running worker for those who watch it: `txstorm top`, /status and /metrics.

Watchers get plain data, a `Status`, and never touch an executor or a channel. A snapshot may be
taken on any thread, so that it can say where the reactor is stuck. It takes no lock, so two of its
counts may be a few tuples apart. A worker that nobody watches does not import this module.

A recovery replaces the worker's executors, whose counts then start again. A watcher's rates and
Prometheus's counters need counts that only rise, so those of earlier attempts are added here.
"""

import os
import time
from math import inf
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from txstorm.topology.layout import ComponentLayout
from txstorm.wording import encodable
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.activity import reactor_stack, task_on_the_reactor
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.hangs import HangWatch
from txstorm.worker.executors.sampler import Sampler
from txstorm.worker.executors.spout import SpoutExecutor
from txstorm.worker.monitoring.error_history import MAX_FRAMES, Raised
from txstorm.worker.monitoring.stats import CheckpointStats, ComponentStats, Stats
from txstorm.worker.monitoring.status import (
    CheckpointStatus,
    ComponentInfo,
    ExecutorStatus,
    InputInfo,
    LinkStatus,
    Place,
    Status,
    Stuck,
    TaskCounts,
    Times,
)
from txstorm.worker.transfer.connections import Destination
from txstorm.worker.worker import Worker

STUCK_SHARE = 1 / 6  # Of `txstorm.hang.secs`: someone who is watching wants to know sooner.
SAMPLE_AFTER_SNAPSHOT = 10.0
LONG_PAUSE = 1.0  # Seconds. A checkpoint's usual pause is too short to show as a spout's state.


class _Earlier(NamedTuple):
    """The totals of the attempts that have ended."""

    tasks: dict[int, ComponentStats] = {}
    received: dict[int, list[int]] = {}  # By each executor's first task.
    errors: int = 0


class Inspector:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._attempt = worker.group, _Earlier()  # One value, since another thread reads it.
        self._last_checkpoint: CheckpointStats | None = None
        if worker.recovery is not None:
            worker.recovery.observers.append(self._follow_attempt)
        self._sampler = Sampler([watch.driver for watch in worker.group.watches])
        self._sample_for = SAMPLE_AFTER_SNAPSHOT
        self._started, self._started_steady = time.time(), time.monotonic()

    def _follow_attempt(self, stats: Stats) -> None:
        (ended, earlier), group = self._attempt, self._worker.group
        tasks: dict[int, ComponentStats] = {}
        received = {}
        for executor in ended.executors:
            tasks |= {n: its.as_history() for n, its in _by_task(executor, earlier).items()}
            received[min(executor.tasks)] = _received(executor, earlier)
        self._attempt = group, _Earlier(tasks, received, earlier.errors + stats.errors)
        self._sampler.drivers = [watch.driver for watch in group.watches]

    def sample_always(self) -> None:
        """Keep sampling. By default, that stops a while after the last `snapshot`."""
        self._sample_for = inf
        self._sampler.sample_for(inf)

    def stop_sampling(self) -> None:
        self._sampler.stop()

    def snapshot(self, is_last: bool = False) -> Status:
        """Exceptions' messages are as they were raised, so they may hold secrets."""
        group, earlier = self._attempt
        if not is_last:
            self._sampler.sample_for(self._sample_for)
        worker, layout = self._worker, self._worker.layout
        stats, stuck_reactor = worker.stats(), self._stuck_reactor()
        parts = sorted(layout.user_components, key=lambda part: part.stage)
        links = [_link(peer, worker.reactor.seconds()) for peer in worker.destinations()]
        checkpoints = self._checkpoints(stats.checkpoint)
        executors = [
            self._executor(watch, self._sampler.times(index), stuck_reactor, earlier)
            for index, watch in enumerate(group.watches)
        ]
        for executor in executors if checkpoints and checkpoints.paused_for >= LONG_PAUSE else ():
            if executor.state == "running" and layout.components[executor.component].is_spout:
                executor.state = "paused"
        return Status(
            topology=encodable(layout.settings.topology_name),
            address=str(worker.address),
            pid=os.getpid(),
            started=self._started,
            uptime=time.monotonic() - self._started_steady,
            cpu_seconds=time.process_time(),
            phase=worker.phase.name.lower(),
            is_last=is_last,
            failure=worker.failure and encodable(worker.failure),
            dropped=stats.dropped,
            errors=earlier.errors + stats.errors,
            stuck_reactor=stuck_reactor,
            checkpoints=checkpoints,
            executors=executors,
            links=sorted(links, key=lambda link: link.peer),
            certificate_expiries={
                encodable(file): end for file, end in worker.certificate_expiries().items()
            },
            components=list(map(_component, parts)),
            assignment_version=worker.assignment.version,
            workers=[
                Place(str(address), [task for tasks in executors for task in tasks])
                for address, executors in worker.assignment.executors.items()
            ],
        )

    def _checkpoints(self, last: CheckpointStats | None) -> CheckpointStatus | None:
        if (recovery := self._worker.recovery) is None:
            return None
        # An attempt knows of no checkpoint until it has read its manifest.
        last = self._last_checkpoint = last or self._last_checkpoint
        now = recovery.wall_clock()
        status = CheckpointStatus(
            last or CheckpointStats(),
            age=max(0, now - last.time) if last else 0,
            interval=self._worker.layout.settings.checkpoint_interval,
            recoveries=recovery.count,
            recovery_cause=recovery.cause and encodable(recovery.cause),
            recovery_time=recovery.time,
            was_own_fault=recovery.was_own_fault,
        )
        if (participant := recovery.coordinator.participant) is not None:
            step, obstacle = participant.step, participant.obstacle
            for executor in participant.awaited[:1]:
                obstacle = f"{executor.name} is still at work"
            status.step = None if step is None else step.name.lower()
            status.paused_for = participant.paused_for
            status.obstacle = obstacle and encodable(obstacle)
        return status

    def _stuck_reactor(self) -> Stuck | None:
        late, limit = self._worker.stall, self._worker.layout.settings.hang_timeout
        if late < limit * STUCK_SHARE:
            return None
        return Stuck(late, _frames(reactor_stack()), late >= limit, holds_reactor=True)

    def _executor(
        self, watch: HangWatch, times: Times, stuck_reactor: Stuck | None, earlier: _Earlier
    ) -> ExecutorStatus:
        executor = watch.driver.executor
        component, tasks = executor.component, executor.tasks.values()
        channels = executor.queue.channels
        by_task = _by_task(executor, earlier)
        counts = ComponentStats.total(by_task.values())
        status = ExecutorStatus(
            component.name,
            list(executor.tasks),
            _state(watch.driver),
            counts,
            _received(executor, earlier),
            times,
            by_task={task: TaskCounts(its.executed, its.latency) for task, its in by_task.items()},
            stuck=_stuck(watch, stuck_reactor),
            raised=self._raised(executor),
        )
        if isinstance(executor, SpoutExecutor):
            status.pending = sum(task.pending for task in tasks)
            status.pending_limit = sum(task.tracked.limit for task in tasks)
        else:
            status.pending = max(0, sum(task.executed - task.acked - task.failed for task in tasks))
            status.queued = sum(channel.waiting() for channel in channels)
            status.fill = max(map(self._fill, channels), default=0)
        return status

    def _fill(self, channel: Channel) -> float:
        # A paced channel holds less than its share. Under Storm's protocol one may hold more.
        size, nbytes = self._worker.group.queues.share(channel.task)
        room = max(1, min(size, channel.capacity))
        return min(1, max(channel.waiting() / room, channel.nbytes / nbytes))

    def _raised(self, executor: Executor) -> list[Raised]:
        errors = executor.runtime.errors
        records = [one for one in errors.history.records() if one.task in executor.tasks]
        to_unix = self._started + time.monotonic() - self._started_steady - errors.now()
        return [
            replace(one, time=one.time + to_unix, stack=list(map(encodable, one.stack)))
            for one in records
        ]


def _by_task(executor: Executor, earlier: _Earlier) -> dict[int, ComponentStats]:
    return {
        number: ComponentStats.total([earlier.tasks.get(number, ComponentStats()), task.stats()])
        for number, task in executor.tasks.items()
    }


def _received(executor: Executor, earlier: _Earlier) -> list[int]:
    inputs = executor.component.inputs if executor.component.is_bolt else ()
    stats = [task.stream_stats() for task in executor.tasks.values()]
    before = earlier.received.get(min(executor.tasks), [0] * len(inputs))
    return [
        sum((t[each].executed for t in stats), n) for each, n in zip(inputs, before, strict=True)
    ]


def _state(
    driver: Driver,
) -> Literal["initializing", "running", "paused", "finished", "stopping", "stopped"]:
    executor = driver.executor
    if executor.stopping:
        return "stopping" if driver.is_alive() else "stopped"
    if isinstance(executor, SpoutExecutor):
        if executor.exhausted:
            return "finished"
        if not executor.wanted:
            return "paused"
    return "running" if executor.initialized else "initializing"


def _stuck(watch: HangWatch, stuck_reactor: Stuck | None) -> list[Stuck]:
    executor = watch.driver.executor
    if stuck_reactor is not None and (task := task_on_the_reactor(executor)) is not None:
        return [replace(stuck_reactor, task=task, in_cleanup=executor.tasks[task].closed)]
    return [
        Stuck(
            call.seconds,
            _frames(watch.stack(call)),
            _is_hung(executor, call.seconds),
            task=call.task,
            in_cleanup=executor.tasks[call.task].closed,
        )
        for call in watch.open_calls
        if call.seconds >= executor.component.settings.hang_timeout * STUCK_SHARE
        if watch.driver.is_alive()
    ]


def _is_hung(executor: Executor, still: float) -> bool:
    """A spout may block on its source for as long as it likes, if nothing waits for it."""
    component = executor.component
    is_needed = component.is_bolt or executor.stopping or executor.queue.backlog() > 0
    return executor.initialized and is_needed and still >= component.settings.hang_timeout


def _component(part: ComponentLayout) -> ComponentInfo:
    inputs = part.inputs.items() if part.is_bolt else ()
    cls: Any = part.component_class
    return ComponentInfo(
        part.name,
        "spout" if part.is_spout else "bolt",
        "jvm" if part.is_java else "reactor" if part.is_async else "thread",
        list(part.tasks),
        [InputInfo(stream.component, stream.name, grouping.kind) for stream, grouping in inputs],
        part.role,
        encodable(str(cls.lag_unit)) if part.role == "source" else None,
    )


def _link(peer: Destination, now: float) -> LinkStatus:
    link = LinkStatus(
        str(peer.address),
        "up" if peer.is_answering else "silent" if peer.is_connected else "down",
        sum(channel.waiting() for channel in list(peer.channels)),
    )
    if failure := peer.last_failure:
        link.last_failure = encodable(failure.cause)
        link.failed_seconds_ago = max(0, now - failure.time)
    return link


def _frames(stack: str) -> list[str]:
    """A stack's frames, without their lines of source, in which a password may be written."""
    lines = encodable(stack).split("\n")
    return [line.strip() for line in lines if line.startswith('  File "')][-MAX_FRAMES:]
