"""The chaos run can fail: its ledger finds each kind of fault, and its report each miss."""

from types import SimpleNamespace

import pytest
from chaos import report
from chaos.ledger import NUMBER, ROUTES, Ledger, Verdict, judge
from chaos.report import MB
from chaos.run import Plan


@pytest.mark.parametrize(
    ("numbers", "faults"),
    [
        ([0, 1, 2, 3], {}),
        ([], {"lost": 4}),
        ([0, 1, 2], {"lost": 1}),
        ([1, 3], {"lost": 2}),
        ([0, 1, 2, 1, 2, 3], {"duplicated": 2}),
        ([0, 0, 2, 3], {"lost": 1, "duplicated": 1}),
        ([0, 3, 1, 2], {"reordered": 2}),
        ([0, 1, 4, 2, 3], {"invented": 1}),
    ],
)
def test_the_judge(numbers, faults):
    assert judge(numbers, 4) == Verdict(owed=4, **faults)


def test_each_route_owes_what_was_ordered_even_if_its_sink_never_ran(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.order([2] * len(ROUTES), final=True)
    ledger.seen_file(0).write_bytes(b"".join(map(NUMBER.pack, [0, 1])))
    ledger.seen_file(1).write_bytes(b"".join(map(NUMBER.pack, [1, 0, 1])))
    assert ledger.arrivals() == [2, 3, 0, 0, 0, 0]
    assert ledger.verdict() == Verdict(owed=12, lost=8, duplicated=1, reordered=1)


def a_run(recovery=0.9, **changes):
    faults = SimpleNamespace(recoveries={"reset": [0.1], "cut": [recovery]})
    run = {"plan": Plan("plain", 9), "hang": None, "verdict": Verdict(9), "faults": faults}
    return SimpleNamespace(**run | {"statuses": [0, 0, 0], "peak_rss": [80 * MB]} | changes)


KILLS = Plan("signals", 9, signals=1)
STALLED = Plan("stalled", 9, stalled=True)


@pytest.mark.parametrize(
    ("changes", "miss"),
    [
        ({"hang": "nothing came"}, "nothing came"),
        ({"verdict": Verdict(9, lost=1)}, "1 lost"),
        ({"verdict": Verdict(9, duplicated=1)}, "1 duplicated"),
        ({"verdict": Verdict(9, reordered=1)}, "1 reordered"),
        ({"verdict": Verdict(9, invented=1)}, "1 invented"),
        ({"statuses": [0, 3, 0]}, "[0, 3, 0]"),
        ({"recovery": 1.1}, "1.10 s after: cut"),
        ({"plan": KILLS, "verdict": Verdict(9, lost=1)}, "1 lost"),
        ({"plan": KILLS, "statuses": [0, 1, 3]}, "[0, 1, 3]"),
        ({"plan": STALLED, "peak_rss": [80 * MB, 150 * MB]}, "150 MB"),
    ],
)
def test_a_miss(changes, miss):
    (found,) = report.misses(a_run(**changes), timed=True)
    assert miss in found


def test_what_is_no_miss():
    replayed = a_run(plan=KILLS, verdict=Verdict(9, duplicated=1, reordered=1), statuses=[0, 3, 3])
    assert not [*report.misses(a_run(), timed=True), *report.misses(replayed, timed=True)]
    assert not [*report.misses(a_run(recovery=5), timed=False)]


def test_memory_must_not_grow_with_the_input():
    assert not [*report.growth_misses(a_run(), a_run(peak_rss=[84 * MB]))]
    assert [*report.growth_misses(a_run(), a_run(peak_rss=[100 * MB]))]
