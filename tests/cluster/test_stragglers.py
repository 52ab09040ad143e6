"""What the launcher does about a worker that has not finished when another has."""

from unittest.mock import Mock

import pytest
from twisted.internet.defer import Deferred
from twisted.internet.task import Clock

from support.transports import elapse
from txstorm.cluster.launcher import Launcher
from txstorm.cluster.reports import WorkerReport
from txstorm.wire.control import Phase


def finish(process):
    process.report = WorkerReport(Phase.FINISHED, final=True)
    process.ended.callback("exited with status 0")


@pytest.mark.parametrize(
    ("wait", "outcome"),
    [(elapse, "failed: the worker at b did not finish"), (Clock.advance, "finished")],
    ids=["the worker is late", "the launcher was held up"],
)
def test_only_a_workers_own_delay_is_held_against_it(wait, outcome):
    clock, processes = Clock(), []

    def spawn(process, *arguments, **options):
        process.transport = Mock()
        processes.append(process)

    clock.spawnProcess = spawn
    launcher = Launcher(clock, {"a": ["twistd"], "b": ["twistd"]}, 10, False, print)
    running = Deferred.fromCoroutine(launcher.run())
    finish(processes[0])
    wait(clock, 11)
    finish(processes[1])
    assert running.result.text == outcome
