"""Exceptions and failed tuples: how they are counted, logged, and kept on show."""

from unittest.mock import patch

import pytest
from prometheus_client import generate_latest
from twisted.logger import capturedLogs, formatEvent

from support.rig import bolt, source, topology
from support.statuses import TWO, histories, status
from txstorm import TicklessBatchingBolt
from txstorm.terminal.top_text import lay_out
from txstorm.watch.exposure import _for_watchers
from txstorm.watch.history import History, NoStatus
from txstorm.watch.metrics import StatusCollector
from txstorm.watch.picture import picture
from txstorm.watch.redaction import MAX_SHOWN, redact, secrets_in
from txstorm.worker.monitoring.error_history import Raised
from txstorm.worker.monitoring.errors import LOG_BURST, LOG_INTERVAL, ErrorReporter
from txstorm.worker.snapshot import Inspector
from txstorm.worker.waker import Waker

PAIR = {"source": [], "sink": ["source"]}


def status_of(rig):
    with patch("txstorm.worker.executors.sampler.Thread"):
        worker = rig.workers[0]
        return _for_watchers(Inspector(worker).snapshot(), worker, is_public=False)


def first_look(rig):
    """That of a watcher who has only just come, and so has no rates."""
    history = History("", "test")
    history.add(status_of(rig))
    return picture([history])


def raising(error):
    def method(self, *arguments):
        raise error

    return method


def test_a_spout_and_a_tick_that_raise_are_each_found(rig):
    spout = source([], next_tuple=raising(ConnectionError("no broker")), exit_on_exception=False)
    ticking = bolt(print, process_tick=raising(OSError("flush failed")), exit_on_exception=False)
    src = spout.spec()
    sink = ticking.spec(inputs=src, config={"topology.tick.tuple.freq.secs": 1})
    rig.start(topology(src=src, sink=sink)).advance(3.5)
    view = first_look(rig)
    assert [(each.level, each.title, each.error) for each in view.findings] == [
        ("warning", "'src' is raising ConnectionError in next_tuple", "ConnectionError: no broker"),
        ("warning", "'sink' is raising OSError in process_tick", "OSError: flush failed"),
    ]
    assert view.components[1].totals["exceptions"] == 3
    assert "  OSError: flush failed" in [line.text for line in lay_out(view, 80, 24)]
    metrics = generate_latest(StatusCollector(status_of(rig))).decode().splitlines()
    (line,) = [line for line in metrics if 'method="process_tick"' in line]
    assert (line.startswith("txstorm_exceptions_total"), line.split()[-1]) == (True, "3.0")


def test_a_bolt_that_fails_each_batch_is_failing_between_them(rig):
    class Store(TicklessBatchingBolt):
        secs_between_batches = 10
        exit_on_exception = False
        process_batch = raising(OSError("db down"))

    src = source(range(4), finish=False, tracked=False).spec()
    rig.start(topology(src=src, store=Store.spec(inputs=src))).advance(18)
    view = first_look(rig)
    assert (view.components[1].state, view.findings[0].error) == ("failing", "OSError: db down")
    assert "Of 4 tuples, it has failed 4." in view.findings[0].detail


def test_a_status_has_no_secret_setting_or_line_of_source(rig):
    def process(self, tup):
        raise PermissionError("hunter2 is wrong \udcff")  # A comment that stays private.

    src = source([1], finish=False, tracked=False).spec()
    bad = bolt(process, exit_on_exception=False).spec(inputs=src, config={"db.password": "hunter2"})
    rig.start(topology(src=src, bad=bad))
    assert first_look(rig).findings[0].error == r"PermissionError: *** is wrong \udcff"
    assert "stays private" not in repr(status_of(rig))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("cannot reach redis://app:p@ss@db:6379/0", "cannot reach redis://app:***@db:6379/0"),
        ("GET /v1?api_key=abc123&page=2", "GET /v1?api_key=***&page=2"),
        ("{'password': 'a b', 'user': 'x'}", "{'password': ***, 'user': 'x'}"),
        ("Authorization: Bearer abc.def", "Authorization: Bearer ***"),
        ("nested-value and from-the-environment", "*** and ***"),
        ("x" * (MAX_SHOWN - 3) + "nested-value", "x" * (MAX_SHOWN - 3) + "***"),
        ("unexpected token: 1 at http://db:80/a@b", "unexpected token: 1 at http://db:80/a@b"),
    ],
)
def test_secrets_in_a_message_are_hidden(monkeypatch, message, shown):
    monkeypatch.setenv("SERVICE_TOKEN", "from-the-environment")
    secrets = secrets_in({"db": {"Password": "nested-value", "host": "db:80"}, "token": 1})
    assert redact(message, secrets) == shown


def test_the_daemons_login_to_zookeeper_is_a_secret():
    assert "storm:hush" in secrets_in({"storm.zookeeper.auth.payload": "storm:hush"})


def sink_after(both, seconds, raised=(), **counts):
    later = status(PAIR, TWO, seconds)
    later.executors[0].raised = list(raised)
    for name, number in counts.items():
        setattr(later.executors[0].counts, name, number)
    both[1].add(later)
    return picture(both)


def test_failures_stay_on_show_and_are_a_warning_until_a_tuple_is_acked_again():
    both = histories(PAIR)
    sink_after(both, 3, failed=5, acked=200)
    assert sink_after(both, 900, failed=5, acked=200).headline == "'sink' is failing tuples"
    view = sink_after(both, 901, failed=5, acked=201)
    assert (view.level, view.headline) == ("note", "Earlier: 'sink' has failed tuples")
    assert (view.components[1].state, view.components[1].totals["failed"]) == ("running", 5)


def test_retries_dead_letters_and_replays_are_shown_once_there_are_any():
    both, raised = histories(PAIR), Raised(2, "process", 9, "OSError", "no", [], 3)
    assert picture(both).total_names[-1] == "exceptions"
    both[0].latest.executors[0].counts.replayed = 4
    view = sink_after(both, 3, [raised], retried=6, dead_lettered=3)
    assert view.total_names[-3:] == ["retried", "dead_lettered", "replayed"]
    assert view.findings[0].detail.endswith("and sent 3 to its dead letters. Retries: 6.")
    assert view.findings[1].title == "'source' may have repeated work"


def test_a_rare_tick_that_raises_each_time_is_a_warning_until_it_stops():
    both, raised = histories(PAIR), Raised(2, "process_tick", 2, "OSError", "no", [], 1200, gap=600)
    assert sink_after(both, 1700, [raised]).level == "warning"
    view = sink_after(both, 3000, [raised])
    assert (view.level, view.findings[0].error) == ("note", "OSError: no")


def test_totals_and_the_last_error_outlast_a_workers_death_and_restart():
    both = histories(PAIR)
    sink_after(both, 3, [Raised(2, "process", 4, "OSError", "no", [], 3)])
    both[1].trouble = NoStatus("down", "gone")
    assert picture(both).components[1].totals["executed"] == 300
    for seconds in 1, 2:
        both[1].add(status(PAIR, TWO, seconds, pid=2, started=10))
    view = picture(both)
    assert (view.components[1].totals["executed"], view.edges[0].total) == (500, 500)
    assert (view.components[1].totals["exceptions"], view.findings[0].error) == (4, "OSError: no")


def test_a_flood_of_exceptions_is_counted_and_seldom_logged():
    now = 0
    faults = ErrorReporter(Waker(lambda: None), now=lambda: now)

    def logged(times, error, fatal=False):
        with capturedLogs() as events:
            for _ in range(times):
                faults.report("src", 1, "next_tuple", error, None, fatal)
        return [formatEvent(event).partition("\n")[0] for event in events]

    assert len(logged(LOG_BURST + 1000, OSError())) == LOG_BURST
    now += LOG_INTERVAL
    assert logged(3, OSError()) == [
        "'src' (task 1) raised OSError in next_tuple, after 1,000 more that were not logged"
    ]
    assert len(logged(3, KeyError())) == 1
    assert len(logged(1, KeyError("x" * 10**6), fatal=True)) == 1
    (record,) = faults.history.records()
    assert (record.count, faults.survived) == (LOG_BURST + 1007, LOG_BURST + 1006)
    assert (record.type, len(record.message) < 10**4) == ("KeyError", True)
