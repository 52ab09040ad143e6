import sys
from collections import Counter

import pytest
from corpus import Text, WrongResult, check_counts, make_text
from job import running
from launch_txstorm import txstorm
from turns import afresh, take_turns

EXPECTED = Counter(a=2, b=1)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it reads other processes' clocks")


def test_right_counts_pass_in_any_order():
    check_counts("b 1\na 2\n", EXPECTED)


@pytest.mark.parametrize(
    "report",
    ["", "a 2\n", "a 3\nb 1\n", "a 2\nb 1\nc 1\n", "a 1\na 1\nb 1\n", "a 2\na 2\nb 1\n"],
    ids=["none", "lost", "repeated", "invented", "in two tasks", "reported twice"],
)
def test_wrong_counts_fail(report):
    with pytest.raises(WrongResult):
        check_counts(report, EXPECTED)


def run_lap(text):
    with running(txstorm()) as job:
        assert len(job.workers) == 2
        return job.run_lap(text)


@linux_only
@pytest.mark.large
def test_a_job_counts_a_lap():
    assert run_lap(make_text(100)).cpu_seconds > 0


@linux_only
@pytest.mark.large
def test_a_job_that_counted_other_words_fails():
    with pytest.raises(WrongResult, match=r"have \['A 3'\] and lack \['A 2'\]"):
        run_lap(Text("A A A\n", Counter(A=2)))


def test_contenders_take_turns():
    clock = iter(range(4))
    assert take_turns({"a": afresh(next, clock), "b": afresh(next, clock)}, 2) == {
        "a": [0, 2],
        "b": [1, 3],
    }
