"""What `submit` makes of the errors that it sees while it waits."""

from types import SimpleNamespace

import pytest

from txstorm.cluster.storm.client import watch
from txstorm.cluster.storm.manifest import SURVIVED
from txstorm.cluster.storm.thrift import storm
from txstorm.errors import ClusterError


def info(is_up, *texts):
    executor = SimpleNamespace(host="node", port=1, stats="some" if is_up else None)
    errors = [storm.ErrorInfo(text, time, "node", 1) for time, text in enumerate(texts)]
    return SimpleNamespace(executors=[executor], errors={"b": errors})


def wait(monkeypatch, *answers, java=()):
    monkeypatch.setattr(watch, "POLL_INTERVAL", 0)
    left, warnings = iter(answers), []
    nimbus = SimpleNamespace(call=lambda *_, timeout: next(left))
    workers = watch.wait_until_up(nimbus, "job", java, 60, lambda line: None, warnings.append)
    return workers, warnings


def test_an_error_that_is_survived_is_shown_once_and_the_wait_goes_on(monkeypatch):
    hung = "may be hung" + SURVIVED
    outcome = wait(monkeypatch, info(False, hung), info(False, hung), info(True, hung))
    assert outcome == (1, [f"b reported this on node:1:\n{hung}"])


@pytest.mark.parametrize("is_up", [False, True])
def test_a_fatal_error_ends_it_whatever_came_first(monkeypatch, is_up):
    with pytest.raises(ClusterError, match=r"^b failed on node:1:\nfatal\njob is still on"):
        wait(monkeypatch, info(is_up, "minor" + SURVIVED, "fatal", "its consequence"))


LOOP = """\
\tat org.apache.storm.utils.Utils$1.run(Utils.java:413)
\tat java.base/java.lang.Thread.run(Thread.java:840)
"""
REPORTED = f"java.io.IOException: no luck\n\tat Record.prepare(Record.java:20)\n{LOOP}"
UNCAUGHT = f"java.lang.RuntimeException: java.io.IOException: no\nluck\n{LOOP}Caused by: {REPORTED}"


@pytest.mark.parametrize(
    "error", [REPORTED, "java.lang.NullPointerException\n", f"its own words\n\tat A.b(A)\n{LOOP}"]
)
def test_what_a_java_component_only_reports_is_survived(monkeypatch, error):
    outcome = wait(monkeypatch, info(False, error), info(True, error), java=["b"])
    assert outcome == (1, [f"b reported this on node:1:\n{error.rstrip()}"])


@pytest.mark.parametrize(
    ("error", "java"),
    [(UNCAUGHT, ["b"]), ("the topology was packed for Python 3.11", ["b"]), (REPORTED, ["other"])],
)
def test_what_ends_a_worker_ends_it_beside_java_too(monkeypatch, error, java):
    with pytest.raises(ClusterError, match=r"^b failed on node:1"):
        wait(monkeypatch, info(True, error), java=java)
