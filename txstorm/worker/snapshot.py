"""Describes a running worker for those who watch it: `txstorm top`, /status and /metrics.

Watchers get plain data, a `Status`, and never touch an executor or a channel. A snapshot may be
taken on any thread, so that it can say where the reactor is stuck. It takes no lock, so two of its
counts may be a few tuples apart. A worker that nobody watches does not import this module.
"""

import os
import time
from math import inf
from typing import Literal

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
from txstorm.worker.monitoring.stats import ComponentStats
from txstorm.worker.monitoring.status import (
    ComponentInfo,
    ExecutorStatus,
    InputInfo,
    LinkStatus,
    Place,
    Status,
    Stuck,
    TaskCounts,
)
from txstorm.worker.transfer.connections import Destination
from txstorm.worker.worker import Worker

STUCK_SHARE = 1 / 6  # Of `txstorm.hang.secs`: someone who is watching wants to know sooner.
SAMPLE_AFTER_SNAPSHOT = 10.0


class Inspector:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._group = worker.group
        self._sampler = Sampler([watch.driver for watch in worker.group.watches])
        self._sample_for = SAMPLE_AFTER_SNAPSHOT
        self._started, self._started_steady = time.time(), time.monotonic()

    def sample_always(self) -> None:
        """Keep sampling. By default, that stops a while after the last `snapshot`."""
        self._sample_for = inf
        self._sampler.sample_for(inf)

    def stop_sampling(self) -> None:
        self._sampler.stop()

    def snapshot(self, is_last: bool = False) -> Status:
        """Exceptions' messages are as they were raised, so they may hold secrets."""
        if self._group is not (group := self._worker.group):  # Each attempt has new executors.
            self._sampler.stop()
            self._group, self._sampler = group, Sampler([watch.driver for watch in group.watches])
        if not is_last:
            self._sampler.sample_for(self._sample_for)
        worker, layout = self._worker, self._worker.layout
        stats, stuck_reactor = worker.stats(), self._stuck_reactor()
        parts = sorted(layout.user_components, key=lambda part: part.stage)
        links = [_link(peer, worker.reactor.seconds()) for peer in worker.destinations()]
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
            errors=stats.errors,
            stuck_reactor=stuck_reactor,
            executors=[self._executor(watch, stuck_reactor) for watch in group.watches],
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

    def _stuck_reactor(self) -> Stuck | None:
        late, limit = self._worker.stall, self._worker.layout.settings.hang_timeout
        if late < limit * STUCK_SHARE:
            return None
        return Stuck(late, _frames(reactor_stack()), late >= limit, holds_reactor=True)

    def _executor(self, watch: HangWatch, stuck_reactor: Stuck | None) -> ExecutorStatus:
        executor = watch.driver.executor
        component, tasks = executor.component, executor.tasks.values()
        channels = executor.queue.channels
        by_task = {number: task.stats() for number, task in executor.tasks.items()}
        counts = ComponentStats.total(by_task.values())
        status = ExecutorStatus(
            component.name,
            list(executor.tasks),
            _state(watch.driver),
            counts,
            received=[],
            times=self._sampler.times(watch.driver),
            by_task={task: TaskCounts(its.executed, its.latency) for task, its in by_task.items()},
            stuck=_stuck(watch, stuck_reactor),
            raised=self._raised(executor),
        )
        if isinstance(executor, SpoutExecutor):
            status.pending = sum(task.pending for task in tasks)
            status.pending_limit = sum(task.tracked.limit for task in tasks)
        else:
            stats = [task.stream_stats() for task in tasks]
            status.received = [sum(t[each].executed for t in stats) for each in component.inputs]
            status.pending = max(0, counts.executed - counts.acked - counts.failed)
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
    return ComponentInfo(
        part.name,
        "spout" if part.is_spout else "bolt",
        "jvm" if part.is_java else "reactor" if part.is_async else "thread",
        list(part.tasks),
        [InputInfo(stream.component, stream.name, grouping.kind) for stream, grouping in inputs],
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
