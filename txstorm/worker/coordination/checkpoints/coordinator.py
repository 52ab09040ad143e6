"""Takes one worker through one attempt of a topology that has checkpoints.

An attempt is one set of workers, running on from one checkpoint. If any of them is lost, so is some
state, and so all go back to the last checkpoint together. Each `Worker` then builds its executors,
channels and links anew, and has a new coordinator.

1. Each worker says that it waits. Once all do, the leader, which has task 1, creates the attempt's
   manifest, and invites each of them.
2. Each reads that manifest, which proves that it shares the store. It restores its state, and
   starts its executors. Tuples pass only between workers of the same attempt.
3. The leader takes a checkpoint at each interval, one when any worker drains, and one after the
   last stage of the end of input. It takes none between stages, where a bolt may have emitted its
   result and still hold the state for it.
4. A worker leaves the attempt when it sees any other member stop, restart or move. So the leader
   ends a drain by leaving: a worker that was told to stop then ends, and the rest wait for it.

All that is one coroutine, `_run`, which `end` cancels. It waits through `_until`, whose condition
is tested after the members are, so it never acts on the word of a worker that has left.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from txstorm.config import KEYS
from txstorm.daemon_thread import InThread
from txstorm.errors import CheckpointError, TxStormError
from txstorm.interfaces import IContext
from txstorm.state.checkpoints import Checkpoints
from txstorm.state.format import Manifest
from txstorm.state.recovery import is_finished, plan_attempt
from txstorm.wire.native.control import Answer, Begin, Hurry, Order, Phase
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.coordination.checkpoints.leader import Leader
from txstorm.worker.coordination.checkpoints.members import (
    WAITING,
    Members,
    are_waiting,
    find_invitation,
)
from txstorm.worker.coordination.checkpoints.participant import Participant, stats_of
from txstorm.worker.coordination.coordinator import warn_of_drain_timeout
from txstorm.worker.coordination.lifecycle import Event
from txstorm.worker.coordination.native_coordinator import NativeCoordinator
from txstorm.worker.coordination.quiescence import confirm_progress
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime
from txstorm.worker.state.task_state import StateContext
from txstorm.worker.transfer.native.native_peer import NativePeer


class CheckpointCoordinator(NativeCoordinator):
    _assignment: Assignment

    def __init__(
        self,
        runtime: Runtime,
        group: ExecutorGroup,
        context: IContext,
        us: Address,
        checkpoints: Checkpoints,
        in_thread: InThread,
    ) -> None:
        super().__init__(runtime, group, context, us)
        self._checkpoints, self._in_thread = checkpoints, in_thread
        self._settings = runtime.layout.settings
        self._reactor: Any = runtime.reactor
        self._members: Members | None = None
        self._participant: Participant | None = None
        self._answer = WAITING  # To the last order.
        self._dropped: str | None = None  # How a tuple was lost, which must end the attempt.
        self._hurries = 0
        self._is_due = False  # The interval is over, or some worker cannot wait for that.
        self._is_ending = False  # The leader is taking the bolts through the end of input.
        self._has_ended = False  # And the last stage is done.
        self._only_commits = False  # The input ended in an earlier attempt: only sinks have work.
        self._timer: Any = None
        self._running: Deferred[None] | None = None
        self._wait: tuple[Callable[[], object], Deferred[None]] | None = None
        self.left_since: str | None = None
        """What another worker did that ended the attempt here."""
        runtime.drops.on_drop = self._note_drop

    @property
    def participant(self) -> Participant | None:
        """None until the state is restored."""
        return self._participant

    def start(self) -> None:
        self._running = Deferred.fromCoroutine(self._run()).addCallbacks(self.end, self._fail)

    async def _run(self) -> Event:
        """Do this worker's part, and return how the attempt ends, unless `end` cancels it."""
        if await self._in_thread(self._find_finished):
            log.warn(
                "The run in {where} has finished already. To run it again, use `txstorm "
                "checkpoints --discard` or a new {key}",
                where=self._checkpoints.store.location,
                key=KEYS["launch_id"],
            )
            return Event.TOPOLOGY_FINISHED
        await self._until(
            lambda: (
                (self._is_leader and are_waiting(self._peers))
                or find_invitation(self._peers, self._assignment)
            )
        )
        if invitation := find_invitation(self._peers, self._assignment):
            return await self._follow(*invitation)
        return await self._lead()

    def _find_finished(self) -> bool:
        try:
            manifest = self._checkpoints.latest()
        except CheckpointError:
            return False  # The leader will judge that.
        if manifest is None or not is_finished(manifest, self._settings):
            return False
        self.last_checkpoint = stats_of(manifest)
        return True

    async def _follow(self, leader: NativePeer, begin: Begin) -> Event:
        self._members = Members(self._peers, known=[leader])
        self._enter(begin.attempt)
        manifest = await self._in_thread(self._checkpoints.latest)
        if manifest is None or manifest.run_id != begin.run_id:
            raise CheckpointError(
                f"{self._checkpoints.store.location} is not the place where the worker at "
                f"{leader.address} keeps checkpoints: set {KEYS['state_dir']} to a folder that "
                "all the workers share, or to an S3 store"
            )
        if manifest.number != begin.attempt:
            return Event.FAILED  # A later attempt has begun.
        await self._restore(manifest)
        while True:
            await self._until(
                lambda: (leader.latest(Order) or WAITING).serial > self._answer.serial
            )
            await self._carry_out(leader.latest(Order))

    async def _lead(self) -> Event:
        members = self._members = Members(self._peers, known=self._peers)
        manifest = await self._in_thread(self._begin, self._runtime.wall_clock())
        self._enter(manifest.attempt)
        members.invite(manifest, self._assignment)
        self._announce(manifest)
        await self._restore(manifest)
        await self._until(lambda: self._started)
        commit = partial(self._in_thread, self._checkpoints.commit)
        leader = Leader(self._runtime, manifest, self._ask, commit)
        while leader.manifest.stage == "running":
            await self._until_due(leader)
            if self._has_ended:
                await leader.checkpoint(is_last=True, has_ended=True)
            elif not self._is_draining():
                await leader.checkpoint()
            else:
                if not self._end_of_input.ended_stages:
                    await leader.checkpoint(is_last=True)
                return Event.FAILED
        await leader.finish()
        return Event.TOPOLOGY_FINISHED

    def _begin(self, now: float) -> Manifest:
        """--fresh lasts as long as the launch, but must not discard the launch's own run."""
        settings, checkpoints = self._settings, self._checkpoints
        fresh = settings.fresh and not checkpoints.knows_launch(settings.launch_id)
        return checkpoints.begin(partial(plan_attempt, self._runtime.layout, now), fresh)

    async def _until_due(self, leader: Leader) -> None:
        """Wait for the interval, a drain, or the last stage of the end of input."""
        self._timer = self._reactor.callLater(self._settings.checkpoint_interval, self._bring_due)
        await self._until(lambda: self._is_due or self._is_draining() or self._is_exhausted())
        self._is_due = False
        self._cancel_timer()
        if self._is_exhausted() and not self._has_ended:
            await leader.reach_last_watermarks()
            self._is_ending = True
            await self._until(lambda: self._has_ended or self._is_draining())
            self._is_ending = False
            self._set_polling(self._phases())

    def _announce(self, manifest: Manifest) -> None:
        if not manifest.checkpoint:
            return
        where = self._checkpoints.store.location
        text = "Resuming from checkpoint {n} in {where}"
        log.info(text, n=manifest.checkpoint, where=where, is_news=True)
        for part in self._runtime.layout.user_components:
            if part.role and part.name not in manifest.shapes:
                log.warn("{name!r} is not in the checkpoint, so it starts afresh", name=part.name)

    def _enter(self, attempt: int) -> None:
        self._dropped = None
        self.transfer.join(attempt)
        self._nudge()

    async def _restore(self, manifest: Manifest) -> None:
        hurry = partial(self._reactor.callFromThread, self.hurry)
        context = StateContext(self._runtime, self._checkpoints, manifest, hurry)
        participant = Participant(
            context, self._group, self._in_thread, self._redirect, self._confirm
        )
        self.last_checkpoint = participant.last_checkpoint
        await self._in_thread(participant.restore)
        self._participant, self._only_commits = participant, manifest.stage != "running"
        self._redirect()
        self._group.start()

    async def _ask(self, order: Order) -> list[Answer]:
        for peer in self._peers:
            peer.tell(order)
        self._nudge()
        await self._carry_out(order)

        def answers() -> list[Any]:
            return [self._answer, *(peer.latest(Answer) or WAITING for peer in self._peers)]

        await self._until(lambda: all(answer.serial == order.serial for answer in answers()))
        return answers()

    async def _carry_out(self, order: Any) -> None:
        assert self._participant is not None
        answer = await self._participant.carry_out(order)
        self.last_checkpoint = self._participant.last_checkpoint
        # A tuple that was lost before the answer must keep the checkpoint from being committed.
        await self._until(lambda: not (self._dropped or self._runtime.errors.fatal))
        self._answer = answer

    def _update(self) -> None:
        if self._members is not None:
            if departure := self._members.find_departure():
                self._leave(departure)
            elif self._dropped and Phase.FINISHED not in self._phases():
                self._runtime.errors.end_attempt(self._dropped)
        super()._update()
        if any([peer.take(Hurry) for peer in self._peers]):  # noqa: C419 (each must be taken)
            self._is_due = True
        while self._wait is not None and self._wait[0]():
            (_, waiter), self._wait = self._wait, None
            waiter.callback(None)
        if not (self._is_leader and self.transfer.attempt):
            for peer in self._peers:
                peer.tell(self._answer)

    def assign(self, assignment: Assignment) -> None:
        super().assign(assignment)
        if self._reassignment.postponed is None:
            has_members = self._members is not None
            has_moved = has_members and assignment.address_of != self._assignment.address_of
            self._assignment = assignment
            if has_moved:
                self._leave("tasks have moved")

    def _leave(self, cause: str) -> None:
        self.left_since = self.left_since or cause
        if self.lifecycle.phase < Phase.DRAINING:
            log.info("Going back to the last checkpoint, since {cause}", cause=cause)
        self.end(Event.FAILED)

    def end(self, event: Event) -> None:
        if self.lifecycle.phase < Phase.STOPPED:
            self._members = self._wait = None
            self._cancel_timer()
            if self._participant is not None:
                self._participant.stop()
            if event is Event.TOPOLOGY_FINISHED:  # No attempt will make up for a drop now.
                self._runtime.drops.on_drop = None
                if self._participant is not None:
                    self._participant.note_finish()
            super().end(event)
            if self._running is not None:
                self._running.cancel()

    def _is_ready(self) -> bool:
        return self._participant is not None and super()._is_ready()

    def _direct_group(self, phases: set[Phase]) -> None:
        if self._only_commits:
            # A sink commits as it starts. A worker that drains may not have got that far.
            self._started = phases <= {Phase.RUNNING, Phase.EXHAUSTED}
            self._group.direct(False, True, 0)
        else:
            super()._direct_group(phases)

    def _leads_the_end(self, phases: set[Phase]) -> bool:
        return self._is_ending and not self._has_ended and super()._leads_the_end(phases)

    def _after_last_stage(self) -> None:
        self._has_ended = True
        self._nudge()

    def _begin_drain(self, deadline: float) -> None:
        """The leader ends the drain, if it can take a checkpoint. The last one is safe anyway."""

        def is_over() -> bool:
            if overdue := self._runtime.now() >= deadline:
                warn_of_drain_timeout()
            has_begun = self._started and self._participant is not None
            return overdue or not (has_begun and all(peer.is_connected for peer in self._peers))

        self._drain_is_over = is_over

    def _is_draining(self) -> bool:
        return Phase.DRAINING in self._phases()

    def _is_exhausted(self) -> bool:
        return self._phases() == {Phase.EXHAUSTED}

    def _note_drop(self, cause: str) -> None:
        """On any thread. A peer's end drops tuples too, so `_update` looks for that first."""
        self._dropped = self._dropped or cause
        self._nudge()

    def hurry(self) -> None:
        """Bring the next checkpoint forward."""
        self._hurries += 1
        for peer in self._peers:
            peer.tell(Hurry(self._hurries))
        self._bring_due()

    def _bring_due(self) -> None:
        self._is_due = True
        self._nudge()

    def _cancel_timer(self) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()

    def _redirect(self) -> None:
        self._direct_group(self._phases())

    def _confirm(self) -> None:
        confirm_progress(self._peers)
        if any(peer.session.is_due for peer in self._peers):
            self._runtime.reactor_waker.wake()

    def _nudge(self) -> None:
        """Have a turn come soon, and run `_update` in it."""
        self._note_news()
        self._runtime.reactor_waker.wake()

    def _until(self, condition: Callable[[], object]) -> Deferred[None]:
        """Fires in the first `_update` that finds `condition` true."""
        waiter: Deferred[None] = Deferred()
        self._wait = condition, waiter
        self._nudge()
        return waiter

    def _fail(self, failure: Failure) -> None:
        error = failure.value
        if self.lifecycle.phase >= Phase.STOPPED:
            return  # It was cancelled.
        if isinstance(error, TxStormError):
            self._runtime.errors.end_for(error, str(error), at_start=self._participant is None)
        else:
            log.failure("The worker cannot go on", failure)
            self._runtime.errors.end_worker(f"{error!r} in a checkpoint")
