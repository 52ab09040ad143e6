"""Carries out the leader's orders in one worker, the leader's own included."""

from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from math import inf

from msgspec.structs import replace
from twisted.internet.defer import Deferred, gatherResults
from twisted.internet.task import LoopingCall

from txstorm.daemon_thread import InThread
from txstorm.state.format import Manifest, Section
from txstorm.topology.layout import ComponentLayout
from txstorm.wire.native.control import Answer, Order, Step, join_progress
from txstorm.worker.coordination.checkpoints.obstacles import Obstacles
from txstorm.worker.executors.bolt import BoltExecutor
from txstorm.worker.executors.executor import Executor
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.stats import CheckpointStats, log
from txstorm.worker.state.acks import HeldAcks
from txstorm.worker.state.keyed import KeyedState
from txstorm.worker.state.sink import SinkWriter
from txstorm.worker.state.source import SourceReader
from txstorm.worker.state.task_state import StateContext, TaskState, restore

POLL_INTERVAL = 0.002
# How long a quiet worker waits for its spouts to take their acks. A spout may be slow in `ack`, or
# need a lock there which its own thread holds while the pause keeps that thread in `emit`.
ACK_PATIENCE = 0.25

_STATES: dict[str | None, type[TaskState]] = {
    "source": SourceReader,
    "sink": SinkWriter,
    "stateful": KeyedState,
    None: HeldAcks,
}


class Participant:
    """`redirect` must apply the group's `pausing`, and `confirm` send the peers fresh credits."""

    def __init__(
        self,
        context: StateContext,
        group: ExecutorGroup,
        in_thread: InThread,
        redirect: Callable[[], object],
        confirm: Callable[[], object],
    ) -> None:
        self._context, self._group, self._in_thread = context, group, in_thread
        self._redirect, self._confirm = redirect, confirm
        self._runtime = runtime = context.runtime
        self.last_checkpoint = stats_of(context.manifest)
        self.has_progressed = False
        """Whether a checkpoint shows that this attempt has got further than the last."""
        self._began_at = runtime.wall_clock()
        self._executors = [
            each for each in group.executors if each.component.role or each.component.is_spout
        ]
        self._states: list[TaskState] = []
        for executor in self._executors:
            for task in executor.tasks.values():
                task.state = _state_type(executor.component)(context, task)
                self._states.append(task.state)
        self._obstacles = Obstacles(runtime, group)
        self._sections: list[Section] = []  # Packed, and not yet written.
        self._polling = LoopingCall(self._poll)
        self._polling.clock = runtime.reactor
        self._wait: tuple[Callable[[], bool], Deferred[None]] | None = None
        self._paused_at, self._pause = inf, 0.0
        self._waiting_since = self._busy_at = inf
        self._is_catching_up = False  # With a watermark.
        self._progress, self._least_backlog = 0, inf
        self.step: Step | None = None
        """How far the checkpoint that is under way has come."""
        self.obstacle: str | None = None
        """What last kept this worker from going quiet, unless it has gone quiet since."""
        self.awaited: list[Executor] = []
        """Those that have yet to pack, or to commit."""

    @property
    def paused_for(self) -> float:
        """Seconds since the sources were paused, or 0 if they are not."""
        return self._runtime.now() - self._paused_at if self._group.pausing else 0

    def restore(self) -> None:
        """Fill the tables. This blocks, and comes before any executor has started."""
        context = self._context
        has_tables = any(state.tables for state in self._states)
        for section in context.checkpoints.sections(context.manifest) if has_tables else ():
            if states := [one for one in self._states if one.component.name == section.component]:
                restore(states, section)
        for state in self._states:
            state.advance(context.manifest.watermarks)

    async def carry_out(self, order: Order) -> Answer:
        self.step = order.step
        match order.step:
            case Step.PAUSE:
                return await self._go_quiet(order)
            case Step.PACK:
                return await self._pack(order)
            case Step.WRITE:
                self._resume()
                return Answer(order.serial, part=await self._write(order.checkpoint))
            case Step.COMMIT:
                await self._commit(order)
            case Step.RESUME:
                self._resume()
        self.step = None
        return Answer(order.serial)

    async def _go_quiet(self, order: Order) -> Answer:
        if not self._group.pausing:
            self._group.pausing, self._paused_at = True, self._runtime.now()
            self._least_backlog = inf
            self._redirect()
        self._is_catching_up = bool(order.stages)
        for executor in self._executors:
            if executor.component.stage < order.stages:
                for task in executor.tasks.values():
                    task.state.advance(order.watermarks)
                executor.queue.waker.wake()
        self._busy_at = self._runtime.now()
        await self._until(self._is_quiet_or_overdue)
        watermarks = join_progress(state.watermarks() for state in self._states)
        return Answer(order.serial, self._obstacles.activity(), self.obstacle, watermarks)

    def _is_quiet_or_overdue(self) -> bool:
        now, self.obstacle = self._runtime.now(), self._obstacles.find()
        self._note_progress()
        if self.obstacle is None:
            return now >= self._busy_at + ACK_PATIENCE or not self._obstacles.awaits_acks()
        self._busy_at = now
        return now >= self._waiting_since + self._runtime.layout.settings.checkpoint_timeout

    def _until(self, condition: Callable[[], bool]) -> Deferred[None]:
        """The polling goes on until `stop`, since other workers may still need our credits."""
        waiter: Deferred[None] = Deferred()
        self._wait = condition, waiter
        if not self._polling.running:
            self._polling.start(POLL_INTERVAL, now=False)
        self._poll()
        return waiter

    def _poll(self) -> None:
        if self._obstacles.has_no_input():
            self._confirm()
        if self._wait is not None and self._wait[0]():
            (_, waiter), self._wait = self._wait, None
            waiter.callback(None)

    def _note_progress(self) -> None:
        """Work that is sure to end may take any time, so long as it moves.

        That is a source's last batch, the queue of a bolt that has slowed down, and whatever a
        watermark has made due. A cycle or a thread may keep bolts busy for ever, so other work
        counts only if it leaves fewer tuples than before.
        """
        sources = [spout for spout in self._group.spouts if spout.is_source]
        executors = [*sources, *self._group.bolts] if self._is_catching_up else sources
        progress, backlog = sum(each.progress() for each in executors), self._obstacles.backlog()
        if progress != self._progress or backlog < self._least_backlog:
            self._waiting_since = self._runtime.now()
        self._progress, self._least_backlog = progress, min(backlog, self._least_backlog)

    def _resume(self) -> None:
        self._group.pausing, self._pause = False, self._runtime.now() - self._paused_at
        self.stop()
        self._redirect()

    def stop(self) -> None:
        if self._polling.running:
            self._polling.stop()

    def note_finish(self) -> None:
        for state in self._states:
            state.is_run_finished = True

    async def _pack(self, order: Order) -> Answer:
        sections = self._sections

        def pack(state: TaskState) -> None:
            state.prepare(order.checkpoint, order.is_last)
            sections.extend(state.pack(order.is_full))

        await _all([self._in_turn(each, "a checkpoint", pack) for each in self._executors])
        forgetful = {
            bolt.component.name
            for bolt in self._group.bolts
            if _may_forget(bolt) and any(task.executed for task in bolt.tasks.values())
        }
        mishaps = self._group.stats().mishaps | {"emitted_again": self._emitted_again}
        counts = {name: count for name, count in mishaps.items() if count}
        activity = self._obstacles.activity()
        return Answer(order.serial, activity, counts=counts, forgetful=sorted(forgetful))

    @cached_property
    def _emitted_again(self) -> int:
        """What `initialize` emitted in an earlier attempt is in the checkpoint already.

        These emits are not held back, since new code or restored state may have changed them.
        """
        emits: Counter[str] = Counter()
        for executor in self._group.executors if self._context.manifest.checkpoint else ():
            part = executor.component
            if part.role or part.is_bolt:  # Any recovery puts an ordinary spout in doubt.
                emits[part.name] += sum(task.initial_emits for task in executor.tasks.values())
        for name in +emits:
            log.warn(
                "{component!r} emitted in initialize, which each recovery calls again, so results "
                "may hold repeats: emit from a source, or note in self.state that it has been done",
                component=name,
            )
        return emits.total()

    async def _write(self, checkpoint: int) -> tuple[str, int] | None:
        sections, self._sections = self._sections, []
        if not sections:
            return None
        name = self._context.file_name(checkpoint, f"{self._states[0].task.task_id}.part")
        return name, await self._in_thread(self._context.checkpoints.write, name, sections)

    async def _commit(self, order: Order) -> None:
        connected = [each for each in self._executors if each.component.role != "stateful"]
        await _all([self._in_turn(each, "commit", _commit) for each in connected])
        if order.is_last:
            await self._until(self._have_acks_returned)
        self.last_checkpoint = replace(
            self.last_checkpoint,
            number=order.checkpoint,
            time=self._runtime.wall_clock(),
            size=order.size,
            pause=self._pause,
            counts=order.counts,
        )
        self.has_progressed = self.last_checkpoint.shows_progress(
            self._context.manifest.checkpoint,
            self._began_at,
            bool(self._runtime.layout.ordinary_spouts),
        )

    def _have_acks_returned(self) -> bool:
        """The worker's end would cancel an async `ack`. A thread makes its calls as it ends."""
        return not any(
            spout.is_in_a_call()
            or any(task.state.has_acks_to_release() for task in spout.tasks.values())
            for spout in self._group.spouts
            if spout.is_async and not spout.is_source
        )

    def _in_turn(
        self, executor: Executor, what: str, work: Callable[[TaskState], object]
    ) -> Deferred[None]:
        """Do `work` for each task, between its calls. If it raises, the attempt ends instead."""
        done: Deferred[None] = Deferred()
        self.awaited.append(executor)
        done.addCallback(lambda _: self.awaited.remove(executor))

        def letter() -> None:
            for task in executor.tasks.values():
                executor.attend_to(task, what, partial(work, task.state))
            if not executor.stopping:
                self._runtime.reactor.callFromThread(done.callback, None)  # type: ignore[attr-defined]

        if executor.component.role:
            executor.mailbox.append(letter)
        else:  # An ordinary spout may be waiting for its input, and so read no mail.
            letter()
        executor.queue.waker.wake()
        return done


def _state_type(component: ComponentLayout) -> type[TaskState]:
    if not component.is_timed:
        return _STATES[component.role]
    from txstorm.worker.state.timed import TimedState
    from txstorm.worker.state.timed_spouts import TimedSourceReader, TimedSpout

    return TimedState if component.is_bolt else TimedSourceReader if component.role else TimedSpout


def _may_forget(bolt: BoltExecutor) -> bool:
    """No checkpoint can wait for a thread that never ends, which may have acked tuples."""
    acks_at_once = not bolt.component.role and any(task.auto_ack for task in bolt.tasks.values())
    return bolt.component.may_forget or (acks_at_once and bolt.outliving.has_standing_work())


def _all(waits: list[Deferred[None]]) -> Deferred[list[None]]:
    """The end of an attempt cancels them, which is no error to log."""
    return gatherResults(waits, consumeErrors=True)


def _commit(state: TaskState) -> None:
    state.commit()


def stats_of(manifest: Manifest) -> CheckpointStats:
    return CheckpointStats(
        manifest.checkpoint,
        manifest.time,
        manifest.size,
        counts=manifest.counts,
        doubts=manifest.doubts,
        resumed_from=manifest.checkpoint,
    )
