"""The examples of docs/guide/state.md do what the page says."""

import json

from support.checkpoints import CheckpointRig, ListSink, ListSource, rows_of
from support.pages import blocks
from txstorm import Grouping, StatefulBolt, Topology

PAGE = "docs/guide/state.md"


def test_the_totals(shell):
    given, wanted = blocks(PAGE, "json")
    shell.write("sales.jsonl", given)
    run = shell.run("txstorm", "run", shell.write("sales.py", blocks(PAGE, "python")[0]), "-w2")
    lines = [
        line for file in shell.folder.glob("out/*.jsonl") for line in file.read_text().splitlines()
    ]
    assert run.status == 0
    assert sorted(map(json.loads, lines), key=str) == list(map(json.loads, wanted.splitlines()))


def topology(block, name, batches):
    names = {"StatefulBolt": StatefulBolt}
    exec(blocks(PAGE, "python")[block], names)

    class Job(Topology):
        rows = ListSource.spec(
            data={"p": [["ann", 3], ["ann", 4]]}, outputs=["user", "n"], is_finite=False
        )
        keyed = names[name].spec(inputs={rows: Grouping.fields("user")})
        out = ListSink.spec(inputs=[keyed], batches=batches)

    return Job


def test_the_reminder():
    rig, batches = CheckpointRig(), {}
    rig.deal(topology(1, "Reminder", batches)).run_for(2)
    rig.clock.rightNow += 600
    rig.run_for(2).close()
    assert rows_of(batches) == [("ann", [3, 4])]


def test_the_migration():
    rig = CheckpointRig()
    rig.polling = True
    rig.deal(topology(0, "Total", {})).run_for(2).deal(topology(2, "Total", {})).run_for(0.1)
    (task,) = rig.workers[0].group.bolts[0].tasks.values()
    rig.close()
    assert dict(task.instance.state) == {"ann": (7, None)}
