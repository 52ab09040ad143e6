"""Workers that come and go."""

import pytest
from msgspec.structs import replace
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from support.statuses import HOSTILE, ONE, TWO, histories, hostile_histories, status
from txstorm.watch.history import History, NoStatus
from txstorm.watch.metrics import StatusCollector
from txstorm.watch.picture import picture
from txstorm.worker.monitoring.status import LinkStatus, Stuck

PAIR = {"source": [], "sink": ["source"]}


def found(view):
    return [(finding.kind, finding.subject, finding.cause) for finding in view.findings]


def blocked_pair(link_state):
    one, two = History(ONE, "test"), histories(PAIR)[1]
    for seconds in 1, 2:
        one.add(
            status(PAIR, ONE, seconds, links=[LinkStatus(TWO, link_state, 9, "the link broke", 1)])
        )
        one.latest.executors[0].times.blocked[2] = seconds
    return one, two


@pytest.mark.parametrize("state", ["down", "frozen"])
def test_a_lost_worker_is_blamed_and_not_the_link_to_it(state):
    one, two = blocked_pair("down")
    two.trouble = NoStatus(state, "no answer")
    view = picture([one, two])
    assert view.headline == f"Worker {TWO} is {state}"
    assert found(view) == [("worker", TWO, None), ("throttled", "source", TWO)]
    assert [(part.state, part.emitted) for part in view.components] == [
        ("throttled", 100),
        (state, None),
    ]


@pytest.mark.parametrize("state", ["down", "silent", "up"])
def test_a_link_is_blamed_if_the_bolt_beyond_it_has_nothing_to_do(state):
    view = picture(blocked_pair(state))
    assert found(view)[:-1] == [("link", ONE, TWO)] * (state != "up")
    assert view.findings[-1].title == f"'source' is throttled by the link from {ONE} to {TWO}"


def test_one_look_at_a_silent_link_is_no_finding():
    both = histories(PAIR)
    both[0].latest.links[0].state = "silent"
    assert picture(both).level == "ok"


def test_a_restart_begins_the_rates_again():
    both = histories(PAIR)
    both[1].add(status(PAIR, TWO, 1, pid=2))
    assert picture(both).components[1].received == 0
    both[1].add(status(PAIR, TWO, 3, pid=2))
    view = picture(both)
    assert (view.components[1].received, view.workers[1].restarts) == (100, 1)


def test_a_rate_forgets_what_is_over_five_seconds_old():
    both = histories(PAIR)
    for seconds in range(3, 9):
        both[1].add(status(PAIR, TWO, 3, uptime=seconds))
    assert picture(both).components[1].state == "idle"


def test_the_later_of_two_bolts_that_are_behind_is_the_bottleneck():
    both = histories({"source": [], "early": ["source"], "late": ["early"]})
    for executor in both[0].latest.executors[1], both[1].latest.executors[0]:
        executor.times.busy = executor.times.backlogged = 2
    assert found(picture(both)) == [("bottleneck", "late", None)]


def test_timeouts_failures_and_drops_are_found():
    one, two = histories(PAIR)
    first, second = status(PAIR, ONE, 3), status(PAIR, TWO, 3, dropped=1)
    first.executors[0].counts.timed_out = second.executors[0].counts.failed = 3
    one.add(first)
    two.add(second)
    assert found(picture([one, two])) == [("failing", name, None) for name in (*PAIR, TWO)]


def test_a_blocked_reactor_with_no_component_to_blame():
    both = histories(PAIR)
    both[1].latest.stuck_reactor = Stuck(9, ["in callback"], is_hung=False, holds_reactor=True)
    view = picture(both)
    assert (view.headline, view.findings[0].stack) == (f"Worker {TWO} is frozen", ["in callback"])


@pytest.mark.parametrize(
    ("phase", "level"), [("finished", "ended"), ("draining", "ended"), ("running", "error")]
)
def test_workers_that_have_all_gone(phase, level):
    both = histories(PAIR, phase=phase)
    for history in both:
        history.trouble = NoStatus("down", "gone")
    assert picture(both).level == level


def test_a_worker_that_cannot_be_seen_is_not_taken_for_dead():
    one = histories(PAIR)[0]
    unreachable, foreign = History(TWO, "test"), histories({"other": [], "sink": ["other"]})[1]
    unreachable.trouble = NoStatus("down", "refused")
    for others in [], [unreachable], [foreign]:
        view = picture([one, *others])
        assert (view.level, view.workers[1].state) == ("ok", "unwatched")
    assert picture([one, History(TWO, "test")]).headline == "Starting"


def test_a_worker_that_has_left_the_assignment_is_not_missed():
    gone = History("127.0.0.1:6702", "test")
    gone.add(replace(status(PAIR, ONE, 1), address=gone.address))
    gone.trouble = NoStatus("down", "refused")
    view = picture([gone, *histories(PAIR)])
    assert (view.level, [worker.address for worker in view.workers]) == ("ok", [ONE, TWO])


def test_users_text_stays_inside_its_label():
    text = generate_latest(StatusCollector(hostile_histories()[1].latest)).decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert all(each.name.startswith("txstorm_") for each in samples)
    assert {each.labels.get("component") for each in samples} == {None, *HOSTILE[1::2]}


def test_a_worker_that_still_answers_has_not_ended():
    one, two = histories(PAIR, phase="finished")
    one.trouble = NoStatus("down", "gone")
    view = picture([one, two])
    assert view.headline == "The input has ended, and the workers are cleaning up"
    assert [(each.detail, each.links) for each in view.workers][1] == ("finishing", [])
