from xml.etree import ElementTree

import pytest
from chart import AHEAD, BEHIND, chart
from report import Target, Terms, compare, rounded, table

RATE = Terms("Words & more", {"peer": Target(2, 4)})
DELAY = Terms("Delay", {"peer": Target(0.5), "txstorm": Target(10)}, less_is_better=True)


def short(terms, **samples):
    return [line.contender for line in compare(terms, samples) if line.falls_short]


def test_ratios_are_taken_round_by_round():
    ours, peer = compare(RATE, {"txstorm": [10, 20, 90], "peer": [10, 40, 30]})
    assert (ours.ratios, peer.ratios) == ([], [1, 0.5, 3])


def test_the_median_ratio_must_reach_the_floor():
    assert short(RATE, txstorm=[1, 20, 20], peer=[10, 10, 10]) == []
    assert short(RATE, txstorm=[90, 19, 19], peer=[10, 10, 10]) == ["peer"]


def test_where_less_is_better_the_floor_is_a_ceiling():
    assert short(DELAY, txstorm=[5], peer=[10]) == []
    assert short(DELAY, txstorm=[6], peer=[10]) == ["peer"]
    assert short(DELAY, txstorm=[11], peer=[100]) == ["txstorm"]


def test_a_peer_that_ran_alone_is_not_judged():
    assert short(RATE, peer=[1]) == []


def test_a_contender_that_is_txstorm_too_is_held_to_its_peers_floor():
    terms = Terms("Delay", {"peer": Target(0.5)}, less_is_better=True, also_ours={"twin": "peer"})
    assert short(terms, txstorm=[4], peer=[10], twin=[5]) == []
    assert short(terms, txstorm=[4], peer=[10], twin=[6]) == ["twin"]
    assert short(terms, txstorm=[4], twin=[6]) == []
    lines = list(compare(terms, {"peer": [10], "twin": [6]}))
    assert "twin, against peer | 6 (6 to 6)     | 0.6x" in table(lines)
    assert ">twin, against peer<" in chart(lines)


def test_where_all_are_txstorm_each_has_its_own_floor_and_none_is_charted():
    terms = Terms("Cost", {"dict": Target(2)}, less_is_better=True, against="int")
    assert short(terms, int=[1], dict=[2], list=[9]) == []
    assert short(terms, int=[1], dict=[3], list=[9]) == ["dict"]
    assert "Cost" not in chart(list(compare(terms, {"int": [1], "dict": [2]})))


def test_the_table_shows_spreads_and_misses():
    lines = list(compare(RATE, {"txstorm": [1000, 1500, 3000], "peer": [1000, 1000, 1000]}))
    rows = [[cell.strip() for cell in row.split("|")[1:-1]] for row in table(lines).splitlines()]
    assert rows[2:] == [
        ["Words & more", "txstorm", "1,500 (1,000 to 3,000)", "", "", ""],
        ["", "peer", "1,000 (1,000 to 1,000)", "1.5x (1 to 3)", "≥ 2x, **missed**", "4x"],
    ]


@pytest.mark.parametrize(
    ("figure", "text"), [(12_345_678, "12,300,000"), (99.96, "100"), (0.09876, "0.0988")]
)
def test_figures_have_three_digits(figure, text):
    assert rounded(figure) == text


def test_the_chart_shows_how_many_times_better():
    samples = {"txstorm": [1], "peer": [4], "other": [1]}
    svg = ElementTree.fromstring(chart([*compare(RATE, samples), *compare(DELAY, samples)]))
    assert [bar.get("fill") for bar in svg.findall("{*}rect")] == [BEHIND, AHEAD]
    labels = [text.text for text in svg.findall("{*}text")][-6:]
    assert labels == ["Words & more", "against peer", "0.25x", "Delay", "against peer", "4x"]


def test_a_floor_that_was_never_reached_is_shown_as_missed_and_held_to_less():
    terms = Terms("Words", {"peer": Target(2, reached=1)})
    lines = [[*compare(terms, {"txstorm": [ours], "peer": [10]})][1] for ours in (9, 15, 20)]
    assert [line.falls_short for line in lines] == [True, True, False]
    assert [line.has_regressed for line in lines] == [True, False, False]
    assert "≥ 2x, **missed**; held to 1x" in table(lines[1:2])
