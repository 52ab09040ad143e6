"""`txstorm run`."""

import secrets
import signal
import socket
import sys
import time
from contextlib import ExitStack, suppress
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from twisted.internet.defer import Deferred
from twisted.internet.task import LoopingCall

from txstorm.cluster.files import lay_out, load_topology, merge_conf, quick_redial, unused_settings
from txstorm.cluster.local.assignment_file import format_assignment
from txstorm.cluster.local.launcher import KILL_GRACE, Launcher, explain_start_failure
from txstorm.cluster.local.report_pipe import REPORT_INTERVAL
from txstorm.cluster.local.run_watch import RunWatch
from txstorm.cluster.local.worker_process import REPORT_DESCRIPTOR
from txstorm.cluster.outcome import FAILURE, INTERRUPTED, Outcome
from txstorm.cluster.stop_signals import heeded_stop_signals, on_stop_signal, worker_preamble
from txstorm.config import KEYS
from txstorm.errors import ConfigError, TopologyError, TxStormError
from txstorm.interfaces import Security
from txstorm.service.options import TopologyOptions, port_number, warn, whole_number
from txstorm.terminal.console import StandardStreams
from txstorm.topology.layout import Layout
from txstorm.transport import TransportFactory
from txstorm.transport.declarations import provided_by
from txstorm.transport.loading import prepare_context
from txstorm.worker import Address, Assignment, Stats

_TWISTD = (
    "import gc, sys; "
    "gc.disable(); "  # Imports make little garbage. The worker turns it on again.
    "from txstorm.service.twistd import run; run(sys.argv[1:])"
)
_LOOPBACK = "127.0.0.1"
_ECHO_SECONDS = 1.0  # `timeout` sends SIGTERM to its command, and then to the whole process group.


class Options(TopologyOptions):
    synopsis = "FILE.py [--workers N] [--config storm.yaml] [-o KEY=VALUE]... [--fresh] [--ui]"
    longdesc = "Runs the topology on this machine. FILE.py may also be package.module:Class."
    optParameters: Any = [
        ["workers", "w", None, "How many; by default topology.workers, or 1.", whole_number],
        ["ui-port", None, None, "The live page's port. Implies --ui.", port_number],
    ]
    optFlags = [
        ["restart", None, "Restart a worker that dies, instead of ending the run."],
        ["fresh", None, "Discard the checkpoints, and replace the files that sinks have written."],
        ["ui", None, "Serve a live page of the topology on a free port, and print its URL."],
    ]

    def postOptions(self) -> None:
        self.override(KEYS["workers"], "workers")

    def execute(self) -> int:
        return self.launch().status

    def launch(self) -> Outcome:
        try:
            return self._launch()
        except OSError as error:
            raise TxStormError(explain_start_failure(error)) from None

    def _launch(self) -> Outcome:
        files = self.read_files()
        path, topology = load_topology(self["topology"], files | self.overrides)
        given = merge_conf(files, topology.config, self.overrides)
        authenticated = {
            KEYS["authentication"]: True,
            KEYS["secret"]: given.get(KEYS["secret"]) or secrets.token_hex(),
        }
        overrides = self.overrides | authenticated
        for key in KEYS["bind_host"], KEYS["bind_port"]:
            if given.get(key) not in (None, _LOOPBACK):
                warn(f"{key} is not used: these workers listen on free ports of {_LOOPBACK}")
                overrides[key] = None
        layout = lay_out(path, topology, overrides, files)
        if layout.java_components:
            raise TopologyError(
                f"{layout.java_components[0]!r} is a Java component, which needs Storm's own "
                "workers: use `txstorm submit`, on a cluster or inside `txstorm sandbox`"
            )
        if not _should_authenticate(layout, asked=given.get(KEYS["authentication"])):
            overrides |= {key: given.get(key) for key in authenticated}
            layout = lay_out(path, topology, overrides, files)
        _check_transport(layout)
        for warning in unused_settings(
            given | {KEYS["authentication"]: layout.settings.authentication}
        ):
            warn(warning)
        overrides |= quick_redial(layout.conf)
        if layout.is_checkpointed:
            from txstorm.state.checkpoints import open_store

            open_store(layout.conf)  # A worker that died of a mistake there would be restarted.
            overrides |= {
                KEYS["launch_id"]: secrets.token_hex(8),
                KEYS["fresh"]: bool(self["fresh"]),
            }
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="txstorm-")))  # Private.
            count = min(layout.settings.workers, len(layout.executors))
            assignment = Assignment.deal(layout, [_reserve_port(stack) for _ in range(count)])
            (folder / "assignment.yaml").write_text(format_assignment(assignment, layout))
            for name, conf in ("files.yaml", files), ("storm.yaml", overrides):
                (folder / name).write_text(yaml.safe_dump(conf, sort_keys=False))
            watch = RunWatch(layout, folder, assignment, lambda: _reserve_port(stack).port)
            commands = {
                at: self._command(folder, at, layout) + watch.options_for(at)
                for at in assignment.executors
            }
            watch.announce()
            if self["ui"] or self["ui-port"] is not None:
                watch.serve_page(self["ui-port"] or 0)
            return _Run(commands, layout, self["restart"], watch).execute()

    def _command(self, folder: Path, address: Address, layout: Layout) -> list[str]:
        return [
            *(sys.executable, "-P", "-c", worker_preamble() + _TWISTD),
            *layout.reactor_options,
            "--logger=txstorm.service.log_setup.launched_observer",
            "storm-worker",
            f"--topology={self['topology']}",
            f"--assignment={folder / 'assignment.yaml'}",
            f"--config={folder / 'files.yaml'}",
            f"--overrides={folder / 'storm.yaml'}",
            f"--port={address.port}",
            f"--report-fd={REPORT_DESCRIPTOR}",
        ]


def _should_authenticate(layout: Layout, asked: object) -> bool:
    """Yes if the user `asked`, or the transport can. Warns of what the user may not expect."""
    if asked:
        return True
    provides = provided_by(prepare_context(layout.conf))
    if Security.AUTHENTICATION in provides:
        if asked is False:
            warn(f"{KEYS['authentication']} stays on, or any user here could send tuples")
        return True
    if not (layout.settings.tls or Security.ISOLATION in provides):
        warn(
            f"the transport {layout.settings.transport} declares no authentication, so any user "
            "here could send tuples"
        )
    return False


def _check_transport(layout: Layout) -> None:
    context = TransportFactory.make_context(layout.conf)
    if type(context).__module__ == "txstorm.plugins.local" and layout.settings.workers > 1:
        raise ConfigError("the local transport cannot link processes: use it with --workers 1")


def _reserve_port(stack: ExitStack) -> Address:
    reservation = stack.enter_context(socket.socket())
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((_LOOPBACK, 0))
    address = Address(*reservation.getsockname())
    # Linux lets the worker listen on a port that is only bound, and gives it to nobody else.
    if sys.platform != "linux":
        reservation.close()
    return address


def _is_echo(number: int, seconds_later: float) -> bool:
    """Whether a second signal only repeats the first. A closing terminal sends several SIGHUPs."""
    return number == signal.SIGHUP or (number == signal.SIGTERM and seconds_later <= _ECHO_SECONDS)


def _summary() -> Any:
    """Importing rich takes 30 ms, so that waits until the workers are starting."""
    from txstorm.terminal import summary

    return summary


class _Run:
    """The launcher with a terminal round it: output, progress, signals and the summary."""

    def __init__(
        self, commands: dict[Address, list[str]], layout: Layout, restart: bool, watch: RunWatch
    ) -> None:
        from twisted.internet import reactor

        self._reactor: Any = reactor
        self._layout = layout
        self._watch = watch
        self._streams = StandardStreams()
        self._launcher = Launcher(
            reactor,
            commands,
            layout.settings.drain_timeout,
            restart,
            self._pass_on,
            layout.is_checkpointed,
            bool(layout.ordinary_spouts),
        )
        self._heeded = heeded_stop_signals()
        self._started = time.monotonic()
        self._interrupted_at: float | None = None
        self._outcome = Outcome(FAILURE, "failed: the launcher stopped")

    def execute(self) -> Outcome:
        self._reactor.callWhenRunning(lambda: Deferred.fromCoroutine(self._launch()))
        self._reactor.run()
        stats = self._stats()
        summary = f"{_summary().summarise(stats, self._layout)}\n" if stats.components else ""
        elapsed = time.monotonic() - self._started
        self._pass_on(2, f"{summary}txstorm: {self._outcome.text} ({elapsed:.1f} s)\n".encode())
        signal.alarm(0)
        return self._outcome

    async def _launch(self) -> None:
        on_stop_signal(self._heeded, self._on_signal)
        signal.signal(signal.SIGALRM, self._on_signal)
        self._reactor.callLater(0, self._start_drawing)
        try:
            self._outcome = await self._launcher.run()
        except Exception as error:
            self._launcher.kill()
            self._outcome = Outcome(FAILURE, f"failed: cannot run the workers: {error}")
        try:
            with suppress(OSError):  # With no descriptor to spare, even an import fails.
                await self._watch.conclude(self._outcome)
        finally:
            self._reactor.stop()

    def _on_signal(self, number: int, frame: object) -> None:
        """This runs even while a slow reader of our output holds the reactor up."""
        if self._interrupted_at is None:
            self._interrupted_at = time.monotonic()
            self._reactor.callFromThread(self._drain, number)
            # The launcher's own deadline comes first, unless the reactor is held up.
            signal.alarm(ceil(self._layout.settings.drain_timeout + KILL_GRACE) + 1)
        elif not _is_echo(number, time.monotonic() - self._interrupted_at):
            self._streams.abandon_blocked_output()
            self._reactor.callFromThread(self._launcher.kill)
            signal.alarm(1)

    def _drain(self, number: int) -> None:
        self._launcher.stop(Outcome(128 + number, INTERRUPTED))
        self._pass_on(2, b"txstorm: draining; interrupt again to stop at once\n")

    def _stats(self) -> Stats:
        """With the components in the order that tuples flow through them."""
        stats = self._launcher.stats()
        order = sorted(stats.components, key=lambda name: self._layout.components[name].stage)
        stats.components = {name: stats.components[name] for name in order}
        return stats

    def _start_drawing(self) -> None:
        with suppress(OSError):  # With no descriptor to spare, even an import fails.
            _summary()
            if self._streams.is_live:
                LoopingCall(self._show_progress).start(REPORT_INTERVAL)

    def _show_progress(self) -> None:
        elapsed = time.monotonic() - self._started
        if self._launcher.is_debugging():
            self._streams.erase_progress()
        else:
            self._streams.show_progress(_summary().progress_line(self._stats(), elapsed))

    def _pass_on(self, descriptor: int, data: bytes) -> None:
        try:
            self._streams.write(descriptor, data)
        except OSError as error:
            self._launcher.stop(Outcome(FAILURE, f"failed: cannot write output: {error.strerror}"))
