"""The examples of docs/guide/windows.md and joins.md do what their pages say."""

import json

import pytest

import txstorm
from support.checkpoints import CheckpointRig, rows_of
from support.event_time import timed_job
from support.pages import blocks

WINDOWS, JOINS = "docs/guide/windows.md", "docs/guide/joins.md"


def parse(text):
    return sorted(map(json.loads, text.splitlines()), key=str)


def written(shell, folder):
    return parse("".join(file.read_text() for file in shell.folder.glob(f"{folder}/*.jsonl")))


@pytest.mark.large
def test_the_sums_by_minute(shell):
    given, wanted = blocks(WINDOWS, "json")
    shell.write("sales.jsonl", given)
    run = shell.run("txstorm", "run", shell.write("sales.py", blocks(WINDOWS, "python")[0]))
    assert run.status == 0, run.err
    assert written(shell, "out") == parse(wanted)
    assert written(shell, "late") == parse(given.splitlines()[-1])


@pytest.mark.large
def test_the_joins(shell):
    *given, paid, euros = blocks(JOINS, "json")
    for name, text in zip(["orders", "payments", "rates"], given, strict=True):
        shell.write(f"{name}.jsonl", text)
    run = shell.run("txstorm", "run", shell.write("shop.py", blocks(JOINS, "python")[0]), "-w2")
    assert run.status == 0, run.err
    assert (written(shell, "paid"), written(shell, "euros")) == (parse(paid), parse(euros))


@pytest.mark.parametrize(
    ("block", "name", "wanted"),
    [
        (1, "Visits", [("ann", 0, 35, 2, True), ("ann", 40, 70, 1, False)]),
        (2, "Silence", [("ann", 5)]),
    ],
)
def test_the_bolts(block, name, wanted):
    names = {each: getattr(txstorm, each) for each in txstorm.__all__}
    exec(blocks(WINDOWS, "python")[block], names)
    rig, out, data = CheckpointRig(), {}, {"p": [("ann", ts, 1) for ts in (0, 5, 40)]}
    rig.deal(timed_job(names[name], data, out, is_finite=False)).run_for(3.5).close()
    assert rows_of(out) == wanted
