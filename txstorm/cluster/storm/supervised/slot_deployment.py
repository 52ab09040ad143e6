"""A worker's life under a Storm Supervisor."""

import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any

import msgspec
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall, deferLater
from twisted.logger import globalLogPublisher

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.files import load_topology
from txstorm.cluster.log_file import rotate_if_full
from txstorm.cluster.outcome import SUCCESS, judge
from txstorm.cluster.storm.inherited import without_inherited
from txstorm.cluster.storm.manifest import SECRET_CREDENTIAL, Manifest, with_passwords
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.heartbeat import Heartbeat
from txstorm.cluster.storm.supervised.ui_reports import UiReports
from txstorm.cluster.storm.supervised.zookeeper import (
    ZOOKEEPER_ERRORS,
    ClusterState,
    Placement,
    report_start_error,
)
from txstorm.cluster.storm.supervised.zookeeper_assignment import ZooKeeperAssignment
from txstorm.config import KEYS
from txstorm.daemon_thread import InThread, make_in_thread
from txstorm.errors import AssignmentError, ConfigError, TopologyError, TxStormError
from txstorm.topology.layout import Layout
from txstorm.transport import is_loopback
from txstorm.worker import Phase, Worker

TICK = 0.5
POLL_INTERVAL = 0.01
REACTOR_PATIENCE = 10.0  # A reactor that is silent for longer has its heartbeats stopped.
LAST_REPORTS_TIMEOUT = 5.0
# The parts of the Supervisor's grace by which the worker, then its last reports, must be over.
STOPPED_BY, REPORTED_BY = 0.65, 0.8


def open_deployment(reactor: Any, description: Path) -> Deployment:
    """Blocks while it reads ZooKeeper and imports the topology, with the heartbeat going."""
    slot = msgspec.json.decode(description.read_bytes(), type=Slot)
    conf, manifest = slot.read_conf(), Manifest.read(slot)
    heartbeat = Heartbeat(slot, conf)
    host = None
    try:
        allowed = conf["supervisor.worker.start.timeout.secs"]
        heartbeat.renew(max(allowed, conf.get("topology.worker.timeout.secs") or 0))
        heartbeat.start()
        state = ClusterState.connect(slot, conf)
        heartbeat.log_in(state)
        placement = state.read_placement()
        if placement is None:
            sys.exit(f"storm-worker: {slot.topology_id} no longer has port {slot.port} here")
        heartbeat.executors, host = placement.executors, placement.address.host
        layout = _prepare_layout(slot, manifest, conf, state.read_credentials())
        check_placement(placement, layout)
        worker = Worker(reactor, layout, placement.address, placement.assignment)
        return SlotDeployment(worker, placement, state, make_in_thread(reactor), heartbeat)
    except Exception as error:
        text = str(error) if isinstance(error, TxStormError) else traceback.format_exc()
        report_start_error(slot, manifest.error_component(heartbeat.executors), text, host)
        raise


def _prepare_layout(
    slot: Slot, manifest: Manifest, conf: Mapping[str, Any], credentials: Mapping[str, str]
) -> Layout:
    conf = with_passwords({**conf, **manifest.settings}, credentials)
    if secret := credentials.get(SECRET_CREDENTIAL):
        conf |= {KEYS["authentication"]: True, KEYS["secret"]: secret}
    _, topology = load_topology(manifest.topology, conf, slot.path("resources", "app"))
    layout = Layout(topology, without_inherited(conf, manifest.chosen, topology))
    settings = layout.settings
    if not (settings.authentication or settings.tls or settings.insecure):
        raise ConfigError(
            f"the topology has no credential {SECRET_CREDENTIAL}, so anyone could send it tuples: "
            "submit it again, and keep that credential in any that are uploaded later"
        )
    if layout.numbering != manifest.fingerprint:
        raise TopologyError(
            f"{manifest.topology} declares other components, tasks or streams on this node than "
            "where it was submitted: do not let them depend on the machine or its environment"
        )
    return layout


def check_placement(placement: Placement, layout: Layout) -> None:
    placement.assignment.check(layout)
    # Every worker judges every host, so that the one that has just been moved can tell.
    hosts = {address.host for address in placement.assignment.executors}
    local = sorted(filter(is_loopback, hosts))
    if 0 < len(local) < len(hosts):
        raise AssignmentError(
            f"{local[0]} means loopback on every node, so no other node could reach the workers "
            "there: set storm.local.hostname for the Supervisor that goes by that name"
        )


class SlotDeployment(Deployment):
    """Follows ZooKeeper, and reports to the Supervisor and to Storm's UI."""

    is_supervised = True

    def __init__(
        self,
        worker: Worker,
        placement: Placement,
        state: ClusterState,
        in_thread: InThread,
        heartbeat: Heartbeat,
    ) -> None:
        self.worker = worker
        self._reactor = reactor = worker.reactor
        self._state = state
        self._in_thread = in_thread
        self._heartbeat = heartbeat
        self._assignment = ZooKeeperAssignment(reactor, state, in_thread, worker.layout, placement)
        error_component = Manifest.read(state.slot).error_component(placement.executors)
        self._reports = UiReports(worker, state, in_thread, error_component)
        # Reports have their own timer, because an outage of ZooKeeper holds them up.
        self._ticking = LoopingCall(self._tick)
        self._reporting = LoopingCall(lambda: Deferred.fromCoroutine(self._report()))
        self._executors = placement.executors
        self._restarts = int(state.note_start(self._executors))

    def start(self) -> None:
        globalLogPublisher.addObserver(self._reports.observe)  # type: ignore[arg-type]
        self._assignment.follow(self.worker.assign, self.stop)
        for timer in self._ticking, self._reporting:
            timer.clock = self._reactor
            timer.start(TICK)

    def stop(self) -> None:
        grace = self.worker.layout.conf["supervisor.worker.shutdown.sleep.secs"]
        self._deadline = min(self._deadline, self._reactor.seconds() + grace * REPORTED_BY)
        self.worker.stop(within=grace * STOPPED_BY)

    async def conclude(self) -> None:
        globalLogPublisher.removeObserver(self._reports.observe)  # type: ignore[arg-type]
        _stop(self._reporting)
        outcome = judge(self.worker, self._restarts)
        self._log_outcome(outcome)
        if outcome.status != SUCCESS:
            self._reports.add_verdict(f"Worker {self.worker.address} {outcome.text}")
        # A finished worker waits out any outage of ZooKeeper: unless it marks the topology as
        # finished there, its replacement would read the input again.
        if self.worker.phase is not Phase.FINISHED:
            self._deadline = min(self._deadline, self._reactor.seconds() + LAST_REPORTS_TIMEOUT)
        sent = Deferred.fromCoroutine(self._send_last_reports())
        while not sent.called and self._reactor.seconds() < self._deadline:
            await deferLater(self._reactor, POLL_INTERVAL)
        self._assignment.stop()
        _stop(self._ticking)
        self._heartbeat.renew(inf)

    def _tick(self) -> None:
        self._heartbeat.renew(REACTOR_PATIENCE)
        self._reports.slide_windows()
        self._reports.check_links()
        with suppress(OSError):  # The failure could only be reported in that same log.
            rotate_log_if_full(self._state.slot)

    async def _report(self) -> None:
        with suppress(*ZOOKEEPER_ERRORS):
            if self.worker.phase is Phase.FINISHED:  # Its `cleanup` may take long, or crash.
                await self._in_thread(self._state.mark_finished)
            await self._reports.send_errors()
            await self._reports.send_statistics()

    async def _send_last_reports(self) -> None:
        while self._reactor.seconds() < self._deadline:
            with suppress(*ZOOKEEPER_ERRORS):
                if self.worker.phase is Phase.FINISHED:
                    await self._in_thread(self._state.mark_finished)
                    await self._reports.send_errors(last=True)
                    await self._in_thread(self._state.note_end, self._executors)
                    await self._reports.send_statistics(last=True)
                else:
                    await self._reports.send_errors(last=True)
                    await self._in_thread(self._state.delete_statistics)
                return
            await deferLater(self._reactor, TICK)


def _stop(timer: LoopingCall) -> None:
    if timer.running:
        timer.stop()


def rotate_log_if_full(slot: Slot) -> None:
    """The log is the standard streams, so it also has what C code and child processes write."""
    if rotate_if_full(slot.path("artifacts", "worker.log"), 1):
        slot.capture_output()
