"""One worker, from binding its port to closing it."""

import asyncio
from collections.abc import Callable, Mapping
from math import inf
from threading import get_ident
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall, deferLater
from twisted.python.failure import Failure

from txstorm.config import KEYS
from txstorm.errors import AssignmentError, EmitError
from txstorm.interfaces import IExpiringContext
from txstorm.topology.layout import Layout
from txstorm.topology.streams import OutputStream
from txstorm.transport.addresses import interface_for, is_loopback
from txstorm.wire.native.control import Phase
from txstorm.worker.assignment import Address, Assignment
from txstorm.worker.coordination.coordinator import Coordinator
from txstorm.worker.coordination.lifecycle import Event
from txstorm.worker.coordination.native_coordinator import NativeCoordinator
from txstorm.worker.environment import Environment
from txstorm.worker.executors.driver import current_task
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.monitoring.errors import ErrorReporter
from txstorm.worker.monitoring.stats import Drops, Stats, log
from txstorm.worker.monitoring.stream_stats import StreamStats
from txstorm.worker.runtime import Runtime
from txstorm.worker.transfer.connections import Destination
from txstorm.worker.value_rules import ValueRules
from txstorm.worker.waker import Waker

if TYPE_CHECKING:
    from txstorm.worker.recovery import Recovery

POLL_INTERVAL = 0.01
# The fractions of the drain timeout by which each step of stopping must be over.
QUIET_BY, CLEANED_UP_BY, CLOSED_BY = 0.7, 0.9, 1.0


def _choose_protocol(layout: Layout) -> tuple[Callable[..., Coordinator], ValueRules]:
    if not layout.has_jvms:
        return NativeCoordinator, ValueRules(layout.settings.always_serialize, layout.value_types)
    # Imported only here, so that workers with no JVM peer stay smaller.
    from txstorm.worker.coordination.storm_coordinator import StormCoordinator
    from txstorm.worker.transfer.storm.codec import JavaValueRules

    return StormCoordinator, JavaValueRules(layout)


def _bind_host(layout: Layout, address: Address) -> str:
    settings = layout.settings
    if layout.conf.get(KEYS["bind_host"]) is not None:
        return settings.bind_host
    # A topology's JVMs listen on every address already, so there we expose nothing new.
    may_widen = settings.authentication or settings.tls or (settings.insecure and layout.has_jvms)
    if is_loopback(address.host) or not may_widen:
        return address.host
    host = interface_for(address.host)
    if host != address.host:
        log.info("Worker {address} listens on {host}", address=address, host=host)
    return host


class Worker:
    """Runs the executors that `assignment` places at `address`. Call it on the reactor's thread."""

    def __init__(
        self,
        reactor: Any,
        layout: Layout,
        address: Address,
        assignment: Assignment,
        environment: Environment | None = None,
    ) -> None:
        for tasks in assignment.executors[address]:
            if (component := layout.component_of[tasks[0]]).is_java:
                raise AssignmentError(
                    f"{address} is assigned {component.name!r}, which is Java: give it to a JVM"
                )
        self.layout = layout
        self.address = address
        self.reactor = reactor
        self._environment = environment = environment or Environment(reactor)
        self._now = environment.now
        self._assignment = assignment
        self._conf = layout.conf | {KEYS["bind_host"]: _bind_host(layout, address)}
        if not layout.has_jvms:
            self._conf[KEYS["close_idle"]] = True  # Our own peers send heartbeats.
        self._waker = Waker(self._ask_for_turn)
        self._wake_reactor: Callable[[], object] = lambda: None  # Until it runs.
        self._reactor_thread = get_ident()
        self._errors = ErrorReporter(self._waker, environment.observer)
        self._make_coordinator, self._rules = _choose_protocol(layout)
        self._recovery = None
        if layout.is_checkpointed:
            from txstorm.worker.recovery import Recovery

            self._recovery = Recovery(layout, environment, self._errors)
            self._make_coordinator = self._recovery.make_coordinator
        self._heartbeat = LoopingCall(self._beat)
        self._heartbeat.clock = reactor
        self._next_beat = inf
        self._is_told_to_stop = False
        self._move_cause: str | None = None
        self._drain_timeout = layout.settings.drain_timeout
        self.needs_restart = False
        """Whether it has failed only because it cannot recover in this process."""
        self._build()

    def _build(self) -> None:
        """Make all that lasts for one attempt. Without checkpoints there is only one."""
        layout, environment, assignment = self.layout, self._environment, self._assignment
        self._context = environment.make_context(self._conf)
        self._drops = Drops(self._now)
        shares_loads = layout.has_jvms and not layout.settings.ignore_load
        runtime = Runtime(
            layout,
            self.reactor,
            self._now,
            self._waker,
            self._drops,
            self._errors,
            self._rules,
            {} if shares_loads else None,
            environment.observer,
            environment.wall_clock,
        )
        self._group = ExecutorGroup(
            runtime,
            environment.make_driver,
            assignment.executors[self.address],
            len(assignment.executors),
        )
        self._coordinator = self._make_coordinator(
            runtime, self._group, self._context, self.address
        )
        self._transfer = self._coordinator.transfer
        self._stop_time = inf

    @property
    def phase(self) -> Phase:
        phase = self._coordinator.lifecycle.phase
        return Phase.STARTING if phase is Phase.STOPPED and self._may_recover() else phase

    @property
    def failure(self) -> str | None:
        """What went wrong, if the worker had to end itself."""
        return None if self._may_recover() else self._errors.fatal

    def _may_recover(self) -> bool:
        """Whether the end of this attempt would be followed by another."""
        is_finished = self._coordinator.lifecycle.phase is Phase.FINISHED
        return bool(self._recovery) and not (
            is_finished or self._is_told_to_stop or self._errors.is_final
        )

    @property
    def is_up(self) -> bool:
        """Whether every component that should be running has been initialized."""
        return (
            self._group.is_initialized() and self._group.has_started() and self._heartbeat.running
        )

    @property
    def group(self) -> ExecutorGroup:
        return self._group

    @property
    def recovery(self) -> "Recovery | None":
        """None unless the topology has checkpoints."""
        return self._recovery

    @property
    def assignment(self) -> Assignment:
        return self._assignment

    @property
    def stall(self) -> float:
        """By how many seconds the reactor is late. Read from another thread, it shows a hang."""
        return max(0, self._now() - self._next_beat) if self._heartbeat.running else 0

    def destinations(self) -> list[Destination]:
        return list(self._transfer.peers.values())

    def certificate_expiries(self) -> Mapping[str, float]:
        context = IExpiringContext(self._context, None)
        return context.certificate_expiries() if context else {}

    def stats(self) -> Stats:
        stats = self._group.stats()
        stats.checkpoint = self._coordinator.last_checkpoint
        return stats

    def stream_stats(self) -> dict[range, dict[OutputStream, StreamStats]]:
        return self._group.stream_stats()

    async def run(self) -> None:
        """Work until the input ends, or until `stop` or a failure. Raises if it cannot listen."""
        try:
            with self._environment.open_wakeup(self._turn) as self._wake_reactor:
                await self._run_attempt()
                while self._recovery is not None and await self._recover(self._recovery):
                    await self._run_attempt()
        finally:
            if self._recovery is not None:
                self._recovery.close()

    async def _recover(self, recovery: "Recovery") -> bool:
        """Get ready for another attempt, if there is to be one."""
        if not self._may_recover():
            return False
        resume_at = self._now() + recovery.backoff()
        if self._may_recover() and self._group.still_running():
            self.needs_restart = True
            self.fail("a component of its last attempt is still running")
        while self._may_recover() and self._now() < resume_at:
            await deferLater(self.reactor, POLL_INTERVAL)
        if not self._may_recover():
            return False
        ended = self.stats()
        self._errors.note_recovery()
        self._build()
        recovery.on_attempt(ended)
        self._environment.collect_garbage()  # Or the old state would stay beside the restored one.
        return True

    async def _run_attempt(self) -> None:
        settings = self.layout.settings
        try:
            port = settings.bind_port or self.address.port
            server = await self._context.bind(settings.topology_name, port)
            self._transfer.start(server)
            self._heartbeat.start(self._transfer.beat_interval, now=False)
            self._next_beat = self._now() + self._transfer.beat_interval
            self.assign(self._assignment)
            receivers = [
                Deferred.fromCoroutine(self._transfer.receive_from(server, client_id))
                for client_id in range(settings.receivers)
            ]
            for receiver in receivers:
                receiver.addErrback(self._crash)
            self._coordinator.start()
            await self._coordinator.ended
            await self._clean_up()
            if self._move_cause is not None and self.phase is not Phase.FINISHED:
                self.fail(self._move_cause)
            self._heartbeat.stop()
            for receiver in receivers:
                receiver.cancel()
        finally:
            closed = self._context.term()
        await self._wait(lambda: closed.called, CLOSED_BY)

    def assign(self, assignment: Assignment) -> None:
        """Follow a checked assignment. If it moves this worker's own tasks, it drains and fails."""
        if not assignment.moves_tasks_of(self.address, self._assignment):
            self._assignment = assignment
        elif self._move_cause is None:
            self._move_cause = f"version {assignment.version} of the assignment moves its tasks"
            if self.phase is Phase.STARTING:
                self.fail(self._move_cause)
            else:
                self.stop()
        self._group.active = assignment.active
        if self._heartbeat.running:
            self._coordinator.assign(self._assignment)
            self._turn()

    def stop(self, within: float = inf) -> None:
        """Drain, and have `run` return `within` seconds, or `txstorm.drain.timeout.secs`."""
        self._is_told_to_stop = True
        self._drain_timeout = min(self._drain_timeout, within)
        self._stop_time = min(self._stop_time, self._now())
        self._coordinator.drain(deadline=self._deadline(QUIET_BY))

    def fail(self, cause: str) -> None:
        """End without draining."""
        self._errors.end_worker(cause)

    def on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """The exception handler for a loop that is the worker's alone, which its owner installs.

        An asyncio task or callback that raises then ends the worker, as a thread that raises does.
        """
        if summary := self.describe_loop_error(context):
            self._errors.report_stray(summary, context["exception"])
        else:
            loop.default_exception_handler(context)

    def describe_loop_error(self, context: dict[str, Any]) -> str | None:
        """None if what the loop reports cannot have lost a component's work."""
        error = context.get("exception")
        ran_code = "handle" in context or isinstance(context.get("future"), asyncio.Task)
        has_ended = self._coordinator.lifecycle.phase >= Phase.STOPPED
        too_late = has_ended and isinstance(error, EmitError)
        if ran_code and isinstance(error, Exception) and not too_late:
            return f"an asyncio task or callback raised {type(error).__name__}"
        return None

    def _ask_for_turn(self) -> None:
        if get_ident() != self._reactor_thread:
            self._wake_reactor()
        elif self._heartbeat.running:
            self.reactor.callLater(0, self._turn)  # One turn serves all the ready sockets.

    def _turn(self) -> None:
        """The reactor's whole job, done whenever an executor or a peer has something for it."""
        if not self._heartbeat.running:
            return
        self._waker.arm()
        try:
            if self._errors.fatal:
                self._stop_time = min(self._stop_time, self._now())
                self._coordinator.end(Event.FAILED)
            self._group.notice_initialized()
            self._group.move_acks()
            self._coordinator.turn()
        except Exception:
            self._crash(Failure())

    def _beat(self) -> None:
        self._next_beat = self._now() + self._transfer.beat_interval
        try:
            self._coordinator.beat()
            self._group.report_hangs()
        except Exception:
            self._crash(Failure())
        self._turn()

    def _crash(self, failure: Failure) -> None:
        """Fail, since going on after a fault here or in the transport could lose tuples unseen."""
        if not self.failure:
            log.failure("The worker cannot go on", failure)
            self.fail(f"{failure.value!r} in the worker or its transport")

    async def _clean_up(self) -> None:
        if self._may_recover() or any(spout.calling is not None for spout in self._group.spouts):
            # Peers await the next attempt, or a spout that was asked for replays may never return.
            self._stop_time = min(self._stop_time, self._now())
        self._group.stop()
        await deferLater(self.reactor, 0, self._turn)  # Tells the peers.
        await self._wait(lambda: not self._group.still_running(), CLEANED_UP_BY)
        for stuck in self._group.still_running():
            cause = (
                f"{stuck.executor.component.name!r} (task {current_task(stuck.executor)}) "
                f"did not return within {KEYS['drain_timeout']}, to clean up"
            )
            log.warn("{cause}\n{stack}", cause=cause, stack=stuck.stack())
            if self.phase is Phase.FINISHED:  # Or its results would pass as complete.
                self.fail(cause)
        await self._wait(self._coordinator.may_leave, CLEANED_UP_BY)
        self._turn()
        if unprocessed := self._group.unprocessed():
            self._drops.record(unprocessed, "the worker ended before they were processed and acked")
        if self._drops.count:
            log.warn("Tuples dropped in all: {count}", count=self._drops.count)

    def _deadline(self, share: float) -> float:
        return self._stop_time + share * self._drain_timeout

    async def _wait(self, condition: Callable[[], bool], share: float) -> None:
        """Wait for `condition`. The wait has a deadline only once the worker is told to stop."""
        while not condition() and self._now() < self._deadline(share):
            await deferLater(self.reactor, POLL_INTERVAL)
