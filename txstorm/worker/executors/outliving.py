"""Threads, asyncio tasks and timers that a bolt started, and that go on after its call returns.

They may yet emit or write a result, so the end of input and a drain wait for them. But libraries
leave threads and timers of their own, which never end. A bolt's work is told from those in that it
refers to the bolt, as through `self` or a closure (see `background`). It is of three kinds:

- What `initialize` left running may run for ever, as to refresh a table. It is waited for only
  until the bolt has stopped emitting.
- A consumer of a queue, such as a pool's thread, is waited for until it is idle again.
- Anything else is waited for until it ends. If it is stuck, it counts as a dropped tuple.
"""

from collections.abc import Collection, Iterator
from typing import Any

from txstorm.topology.layout import ComponentLayout
from txstorm.worker.executors.background import Work, find_work, timers
from txstorm.worker.runtime import Runtime

QUIET_SECONDS = 2.0


class OutlivingWork:
    """The work that outlives the calls of one executor's tasks. Only the reactor uses this."""

    def __init__(self, runtime: Runtime, bolt: ComponentLayout, tasks: Collection[Any]) -> None:
        self._runtime = runtime
        self._bolt = bolt
        self._tasks = tasks
        self._standing: set[object] = set()
        self._consumers: set[object] = set()
        self._others_timers: set[object] = set()
        self._awaited: object = None
        self._emitted = -1
        self._awaited_since = self._emitted_at = 0.0
        self._abandoned = False

    def note_started(self) -> None:
        """The bolts are initialized, and have yet to get any input."""
        found = list(self._find())
        for work in found:
            (self._consumers if work.is_at_a_queue else self._standing).add(work.identity)
        # The program that hosts the worker has timers too, which may come to refer to a bolt.
        self._others_timers = {*timers(self._runtime.reactor)} - {work.timer for work in found}

    def is_awaited(self) -> bool:
        if self._abandoned:
            return False
        now, standing = self._runtime.now(), None
        for work in self._find():
            if work.is_idle:
                continue
            if work.identity in self._standing:
                standing = work
            elif work.is_in_a_pool or work.identity in self._consumers or self._has_time(work, now):
                return True
            else:
                self.abandon()
                return False
        return standing is not None and self._may_emit(now) and self._has_time(standing, now)

    def is_busy(self) -> bool:
        """Whether any of it is at work that a call has given it, which a checkpoint must cover."""
        return any(not (work.is_idle or work.identity in self._standing) for work in self._find())

    def has_standing_work(self) -> bool:
        """Whether `initialize` left any running that does not wait at a queue."""
        return bool(self._standing)

    def _has_time(self, work: Work, now: float) -> bool:
        if work.identity is not self._awaited:
            self._awaited, self._awaited_since = work.identity, now
        return now < self._awaited_since + self._bolt.settings.stall_secs

    def _may_emit(self, now: float) -> bool:
        """A bolt that acks by hand is waited for through the tuples that it holds."""
        emitted = sum(task.emitted() for task in self._tasks)
        if emitted != self._emitted:
            self._emitted, self._emitted_at = emitted, now
        emits = any(task.outbound_channels and task.instance.auto_ack for task in self._tasks)
        return emits and now < self._emitted_at + QUIET_SECONDS

    def abandon(self) -> None:
        """Count what is left as dropped."""
        if self._abandoned:
            return
        self._abandoned = True
        left = {work.identity for work in self._find() if not work.is_idle} - self._standing
        if left:
            cause = (
                "a thread, task or timer did not end: end it in end_of_input, "
                "or start it in initialize if it runs for ever"
            )
            self._runtime.drops.record(len(left), cause, f"in {self._bolt.name!r}")

    def _find(self) -> Iterator[Work]:
        ours = {id(part) for task in self._tasks for part in (task, task.instance)} - {id(None)}
        return find_work(
            self._runtime.reactor, lambda value: id(value) in ours, self._others_timers
        )
