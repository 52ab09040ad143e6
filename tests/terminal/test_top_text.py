"""The picture as text."""

import pytest

from support.statuses import TWO, histories, hostile_histories, tangle
from txstorm.terminal.top_text import lay_out, scroll
from txstorm.watch.picture import picture
from txstorm.worker.monitoring.status import Stuck


@pytest.mark.parametrize("size", [(), (80, 24), (20, 5)])
def test_users_text_holds_nothing_for_a_terminal_to_act_on(size):
    lines = [line.text for line in lay_out(picture(hostile_histories()), *size)]
    assert all(line.isprintable() for line in lines)
    assert size or r"\x1b]0;title\x07" in "".join(lines)


def test_a_small_screen_keeps_the_component_that_is_in_trouble():
    both = histories(tangle(60))
    both[1].latest.executors[-1].stuck = [Stuck(40, ["in process"], is_hung=True, task=60)]
    view = picture(both)
    lines = [line.text for line in lay_out(view, 80, 24)]
    assert (len(lines), max(map(len, lines)) <= 80) == (24, True)
    assert any(line.split()[:2] == ["step59", "stuck"] for line in lines)
    assert lines[-1].startswith(TWO)
    assert sum(line.text.startswith("step") for line in lay_out(view)) == 2 * 60  # And totals.


def test_a_small_screen_shows_each_stuck_task_with_the_users_own_frame():
    both = histories(tangle(8))
    library = ['File "/usr/lib/python3.11/socket.py", line 1, in read'] * 9
    for executor in both[1].latest.executors:
        own = f'File "job.py", line 1, in wait_{executor.component}'
        executor.stuck = [Stuck(40, [own, *library], is_hung=True, task=executor.tasks[0])]
    text = "\n".join(line.text for line in lay_out(picture(both), 80, 28))
    assert [f"in wait_step{number}" in text for number in (1, 3, 5, 7)] == [True] * 4


@pytest.mark.parametrize("width", [40, 80])
@pytest.mark.parametrize("pattern", ["{0}{1}", "{1}{0}", "{0}{1}{0}", "{0}{1}{0}{0}"])
def test_no_two_names_are_cut_to_look_alike(pattern, width):
    names = [pattern.format("enrich_order_with_the_customers_", word) for word in ("one", "two")]
    lines = lay_out(picture(histories({names[0]: [], names[1]: [names[0]]})), width, 24)
    shown = [line.text.split()[0] for line in lines[3:5]]
    assert shown[0] != shown[1]


def test_scrolling_reaches_every_line_and_column_and_stops_there():
    view = picture(histories(tangle(60)))
    whole = [line.text for line in lay_out(view)]
    assert "step0[step0], step7[step7]" in whole[4]
    lines, (row, column) = scroll(view, (1000, 1000), 40, 10)
    assert (row, column) == (len(whole) - 9, max(map(len, whole)) - 40)
    assert lines[-2].text.startswith(TWO)
    row_of_step1 = scroll(view, (4, 1000), 40, 10)[0][0].text
    assert (row_of_step1.split()[0], row_of_step1.split()[-1]) == ("step1", "step7[step7]")
