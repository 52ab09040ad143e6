"""Java and Python spouts and bolts, all grouped by word. They leave notes in conf["folder"]."""

from pathlib import Path

from txstorm import Bolt, Grouping, JavaBolt, JavaSpout, Spout, Stream, Topology
from txstorm.wire.java import Integer

COUNT, KEYS = 500, 20
BY_WORD = Grouping.fields("word")


def note(file, *words):
    with file.open("a", encoding="utf-8") as notes:
        notes.write(" ".join(map(str, words)) + "\n")


class Numbers(Spout):
    outputs = ["word", "n"]

    def initialize(self, conf, context):
        self.notes = Path(conf["folder"], "python-spout")
        self.left = list(range(COUNT))

    def next_tuple(self):
        if self.left:
            n = self.left.pop()
            self.emit([f"word{n % KEYS}", n], tup_id=n)

    def ack(self, tup_id):
        note(self.notes, "acked", tup_id)

    def fail(self, tup_id):
        note(self.notes, "failed", tup_id)


class Relay(Bolt):
    # Storm numbers these either side of its own streams.
    outputs = [Stream(["word", "n"], name="Even"), Stream(["n", "word"], name="odd")]

    def initialize(self, conf, context):
        self.notes = Path(conf["folder"], f"relay-{self.task_id}")

    def process(self, tup):
        word, n = tup.values
        note(self.notes, tup.component, tup.stream, word, n, self.task_id)
        if tup.component == "Words":
            self.emit([n, word] if n % 2 else [word, n], stream="odd" if n % 2 else "Even")


class Mixed(Topology):
    config = {"topology.message.timeout.secs": 120}

    words = JavaSpout.spec(
        "Words",
        full_class_name="Words",
        args_list=["word", COUNT, Integer(KEYS)],
        outputs=["word", "n"],
    )
    numbers = Numbers.spec()
    relay = Relay.spec(inputs={words: BY_WORD, numbers: BY_WORD}, config={"topology.tasks": 3})
    record = JavaBolt.spec(
        full_class_name="Record",
        inputs=dict.fromkeys([words, numbers, relay["Even"], relay["odd"]], BY_WORD),
        config={"topology.tasks": 3},
    )
