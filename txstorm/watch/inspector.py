"""Takes a worker's status, on any thread."""

import os
import time
from math import inf

from txstorm.topology.layout import ComponentLayout
from txstorm.watch.ports import peers_watch_address
from txstorm.watch.sampler import Sampler
from txstorm.watch.status import Component, ExecutorStatus, Input, Link, Place, Status, Stuck
from txstorm.worker.activity import holds_the_reactor, reactor_stack
from txstorm.worker.connections import Destination
from txstorm.worker.executor import Executor
from txstorm.worker.hangs import HangWatch
from txstorm.worker.spout_executor import SpoutExecutor
from txstorm.worker.stats import ComponentStats
from txstorm.worker.worker import Worker

STUCK_SHARE = 1 / 6  # Of `txstorm.hang.secs`: someone who is watching wants to know sooner.
SAMPLE_AFTER_STATUS = 10.0
MAX_FRAMES = 30


class Inspector:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._sampler = Sampler([watch.driver for watch in worker.crew.watches])
        self._started, self._started_steady = time.time(), time.monotonic()

    def sample_always(self) -> None:
        """Otherwise it samples only for a while after each `status`."""
        self._sampler.sample_for(inf)

    def status(self) -> Status:
        self._sampler.sample_for(SAMPLE_AFTER_STATUS)
        worker, layout = self._worker, self._worker.layout
        stats, stuck_reactor = worker.stats(), self._stuck_reactor()
        parts = [part for part in layout.components.values() if part.component_class is not None]
        return Status(
            topology=_encodable(layout.settings.topology_name),
            address=str(worker.address),
            pid=os.getpid(),
            started=self._started,
            uptime=time.monotonic() - self._started_steady,
            cpu_seconds=time.process_time(),
            phase=worker.phase.name.lower(),
            failure=worker.failure and _encodable(worker.failure),
            dropped=stats.dropped,
            errors=stats.errors,
            stuck_reactor=stuck_reactor,
            executors=[self._executor(watch, stuck_reactor) for watch in worker.crew.watches],
            links=sorted(map(_link, worker.destinations()), key=lambda link: link.peer),
            components=[_component(part) for part in sorted(parts, key=lambda part: part.stage)],
            assignment_version=worker.assignment.version,
            workers=[
                Place(
                    str(address),
                    [task for tasks in hand for task in tasks],
                    peers_watch_address(layout.settings, worker.address, address),
                )
                for address, hand in worker.assignment.executors.items()
            ],
        )

    def _stuck_reactor(self) -> Stuck | None:
        stall, limit = self._worker.stall, self._worker.layout.settings.hang_timeout
        if stall < limit * STUCK_SHARE:
            return None
        return Stuck(stall, _frames(reactor_stack()), stall >= limit, holds_reactor=True)

    def _executor(self, watch: HangWatch, stuck_reactor: Stuck | None) -> ExecutorStatus:
        executor = watch.driver.executor
        component, tasks, lanes = executor.component, executor.tasks.values(), executor.queue.lanes
        counts = ComponentStats.total(task.stats() for task in tasks)
        status = ExecutorStatus(
            component.name,
            list(executor.tasks),
            "running" if executor.initialized else "initializing",
            counts,
            received=[],
            times=self._sampler.times(watch.driver),
        )
        if isinstance(executor, SpoutExecutor):
            status.pending = sum(task.pending for task in tasks)
            status.window = sum(map(executor.max_pending, tasks))
            if executor.exhausted:
                status.state = "finished"
            elif not executor.wanted:
                status.state = "paused"
        else:
            tallies = [task.tallies() for task in tasks]
            status.received = [sum(t[each].executed for t in tallies) for each in component.inputs]
            status.pending = max(0, counts.executed - counts.acked - counts.failed)
            status.queued = sum(lane.waiting() for lane in lanes)
            # Not a lane's own bounds, which in a cycle or in Storm's form are for emergencies.
            size, weight = self._worker.crew.queues.share(status.tasks[0])
            fills = [max(lane.waiting() / size, lane.weight / weight) for lane in lanes]
            status.fill = min(1, max(fills, default=0))
        if stuck_reactor is not None and holds_the_reactor(executor):
            status.stuck = stuck_reactor
        elif watch.still >= component.settings.hang_timeout * STUCK_SHARE:
            stack = _frames(watch.driver.stack())
            status.stuck = Stuck(watch.still, stack, _is_hung(executor, watch.still))
        return status


def _is_hung(executor: Executor, still: float) -> bool:
    """A spout may block on its source for as long as it likes, if no verdict waits for it."""
    component = executor.component
    is_needed = component.is_bolt or executor.queue.backlog() > 0
    return executor.initialized and is_needed and still >= component.settings.hang_timeout


def _component(part: ComponentLayout) -> Component:
    inputs = part.inputs.items() if part.is_bolt else ()
    return Component(
        part.name,
        "spout" if part.is_spout else "bolt",
        "jvm" if part.is_java else "reactor" if part.is_async else "thread",
        list(part.tasks),
        [Input(stream.component, stream.name, grouping.kind) for stream, grouping in inputs],
    )


def _link(peer: Destination) -> Link:
    link = Link(
        str(peer.address),
        "up" if peer.is_answering else "silent" if peer.is_connected else "down",
        sum(lane.waiting() for lane in list(peer.lanes)),
    )
    if failure := peer.last_failure:
        link.last_failure = _encodable(failure.cause)
        link.failed_seconds_ago = max(0, time.time() - failure.time)
    return link


def _frames(stack: str) -> list[str]:
    """Without the lines of source, in which a password may be written."""
    lines = _encodable(stack).split("\n")
    return [line.strip() for line in lines if line.startswith('  File "')][-MAX_FRAMES:]


def _encodable(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
