"""Runs a real sink in the checkpoints' rig, or in a job that kills itself as it commits."""

from support.checkpoints import CheckpointRig, ListSink, ListSource
from txstorm import Topology
from txstorm.config import KEYS
from txstorm.errors import CheckpointError

KILLED_JOB = """
from txstorm.connectors import Setting
from txstorm.connectors.files import FileSource
from {module} import {sink} as Base

def die_once(when):
    if not os.path.exists(when):
        open(when, "x").close()
        os.kill(os.getpid(), signal.SIGKILL)

class Dying(Base):
    def commit(self, batch_id, batch):
        die_once("before")
        super().commit(batch_id, batch)
        die_once("after")

    def _pieces(self, batch):
        for piece in super()._pieces(batch):
            yield piece
            time.sleep(0.1 * (not os.path.exists("during")))  # Let the rows reach the server.
            die_once("during")

class Count(StatefulBolt):
    outputs = ["word", "count"]

    def process(self, tup):
        word = tup.values.line
        self.state[word] = self.state.get(word, 0) + 1
        self.emit([word, self.state[word]])

class Job(Topology):
    config = {{"txstorm.checkpoint.interval.secs": 0.1}}
    words = FileSource.spec(path="words")
    count = Count.spec(inputs={{words: Grouping.fields("line")}})
    out = Dying.spec(inputs=[count], par=2, {options})
"""


def run_with_kills(shell, sink, options, *arguments):
    """Kill it before, during and after a commit. Return the run, and the rows that are due."""
    shell.write("words", "".join(f"w{n % 100}\n" for n in range(10_000)))
    job = KILLED_JOB.format(module=sink.__module__, sink=sink.__name__, options=options)
    run = shell.run("txstorm", "run", shell.topology(job), *arguments)
    assert run.status == 0, run.err
    assert all((shell.folder / when).exists() for when in ("before", "during", "after"))
    return run, sorted((f"w{n % 100}", n // 100 + 1) for n in range(10_000))


def stored_bytes(shell):
    return b"".join(p.read_bytes() for p in (shell.folder / ".txstorm").rglob("*") if p.is_file())


def crashing(sink):
    """With this, a run ends with a batch in its checkpoint."""

    def commit(self, batch_id, batch):
        raise CheckpointError("crashed")

    return type("Crashing", (sink,), {"commit": commit})


class SinkRig:
    """Each `run` is a launch of one topology, with the same store of checkpoints."""

    def __init__(self):
        self.rig, self._launches = CheckpointRig(), 0

    def run(self, sink, fields, rows, fresh=False, **options):
        """Return why the run failed, if it did."""
        self._letters, self._launches = {}, self._launches + 1

        class Job(Topology):
            source = ListSource.spec(data={"p": rows}, outputs=fields)
            out = sink.spec(inputs=[source], **options)
            if options.get("dead_letters"):
                letters = ListSink.spec(inputs=[out["dead_letters"]], batches=self._letters)

        conf = {KEYS["launch_id"]: str(self._launches), KEYS["fresh"]: fresh}
        self.rig.deal(Job, 1, conf).finish(within=600)
        return next(map(str, self.rig.failures), None)

    @property
    def dead_letters(self):
        """Each one's values and error."""
        return [(row[2], row[3]) for rows in self._letters.values() for row in rows]
