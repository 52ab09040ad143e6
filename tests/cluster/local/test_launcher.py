"""How the launcher judges workers that end late, badly or never start."""

import errno
import signal
from unittest.mock import Mock

import pytest
from twisted.internet.defer import Deferred
from twisted.internet.error import ProcessTerminated
from twisted.internet.task import Clock
from twisted.python.failure import Failure

from support.transports import elapse
from txstorm.cluster.local.launcher import KILL_GRACE, Launcher
from txstorm.cluster.local.report_pipe import WorkerReport
from txstorm.cluster.outcome import Outcome
from txstorm.wire.native.control import Phase
from txstorm.worker import CheckpointStats, Stats

INTERRUPTED = Outcome(143, "interrupted")
FINISHED = WorkerReport(Phase.FINISHED, final=True)
DRAINED = WorkerReport(Phase.STOPPED, final=True)
RUNNING = WorkerReport(Phase.RUNNING)


class Segment:
    def __init__(self, names="ab", room=9, **options):
        self.clock, self.processes, self._room = Clock(), [], room
        self.clock.spawnProcess = self._spawn
        commands = {name: ["twistd"] for name in names}
        self.launcher = Launcher(self.clock, commands, 10, False, print, **options)
        self.running = Deferred.fromCoroutine(self.launcher.run())

    def _spawn(self, process, *arguments, **options):
        if len(self.processes) == self._room:
            raise OSError(errno.EMFILE, "")
        process.transport = Mock()
        self.processes.append(process)

    def end(self, index, report, by=None):
        self.processes[index].report = report
        self.processes[index].processEnded(Failure(ProcessTerminated(None if by else 0, by)))
        if by:
            self.clock.advance(0)


@pytest.mark.parametrize(
    ("wait", "outcome"),
    [(elapse, "failed: the worker at b did not finish"), (Clock.advance, "finished")],
    ids=["the worker is late", "the launcher was held up"],
)
def test_only_a_workers_own_delay_is_held_against_it(wait, outcome):
    run = Segment()
    run.end(0, FINISHED)
    wait(run.clock, 11)
    run.end(1, FINISHED)
    assert run.running.result.text == outcome


@pytest.mark.parametrize("report", [RUNNING, DRAINED], ids=["in its drain", "as it exits"])
def test_a_worker_that_had_to_be_killed_fails_the_run(report):
    run = Segment()
    run.launcher.stop(INTERRUPTED)
    run.end(0, DRAINED, signal.SIGTERM)
    run.clock.advance(10 + KILL_GRACE)
    run.processes[1].transport.signalProcess.assert_called_with(signal.SIGKILL)
    run.end(1, report, signal.SIGKILL)
    status, text = run.running.result
    assert status == 1
    assert text.startswith("interrupted; the worker at b was killed for not stopping within")


@pytest.mark.parametrize(
    ("report", "by", "status"),
    [
        (WorkerReport(Phase.STARTING), signal.SIGTERM, 143),
        (DRAINED, signal.SIGTERM, 143),
        (RUNNING, signal.SIGTERM, 1),
        (RUNNING, None, 1),
        (DRAINED, signal.SIGSEGV, 1),
    ],
)
def test_a_stop_is_clean_only_if_the_worker_drained_or_had_not_begun(report, by, status):
    run = Segment("a")
    run.launcher.stop(INTERRUPTED)
    run.end(0, report, by)
    assert run.running.result.status == status


def test_a_worker_that_is_killed_as_it_exits_has_not_finished():
    run = Segment("a")
    run.end(0, FINISHED, signal.SIGKILL)
    assert run.running.result.text.startswith("failed: the worker at a was killed by signal 9")


def test_a_worker_that_cannot_be_started_stops_the_rest():
    run = Segment("abc", room=1)
    run.processes[0].transport.signalProcess.assert_called_once_with(signal.SIGTERM)
    run.end(0, WorkerReport(), signal.SIGTERM)
    status, text = run.running.result
    assert (status, "cannot run the workers: Too many open files" in text) == (1, True)


@pytest.mark.parametrize(
    ("has_ordinary_spouts", "new_checkpoints", "healthy_for", "lives_for", "is_given_up"),
    [
        pytest.param(False, 0, 0, 100, True, id="slow deaths with no checkpoint"),
        pytest.param(True, 1, 2, 2, True, id="a spout that may be repeating itself"),
        pytest.param(False, 1, 2, 2, False, id="a source that gets further"),
        pytest.param(True, 0, 100, 100, False, id="rare deaths of an idle run"),
    ],
)
def test_with_checkpoints_a_worker_is_restarted_only_while_the_run_gets_further(
    has_ordinary_spouts, new_checkpoints, healthy_for, lives_for, is_given_up
):
    run = Segment("a", is_checkpointed=True, has_ordinary_spouts=has_ordinary_spouts)
    for life in range(5):
        last = CheckpointStats(1 + life * new_checkpoints, run.clock.seconds() + healthy_for)
        run.clock.advance(lives_for)
        run.end(life, WorkerReport(Phase.RUNNING, stats=Stats(checkpoint=last)), signal.SIGKILL)
    assert run.running.called == is_given_up
    assert not is_given_up or run.running.result.text.endswith("its 5th death in a row")
