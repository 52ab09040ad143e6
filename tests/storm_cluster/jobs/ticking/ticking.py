"""A Java bolt whose class has settings of its own, between Python components."""

from dataclasses import dataclass
from pathlib import Path

from txstorm import Bolt, GlobalStreamId, JavaBolt, Spout, Stream, Topology
from txstorm.wire.kryo import Codec


@dataclass
class Date:
    millis: int


class Patient(Spout):
    outputs = ["n"]
    config = {"topology.message.timeout.secs": 90}

    def initialize(self, conf, context):
        self.verdict = Path(conf["folder"], "verdict")
        self.left = [1]

    def next_tuple(self):
        if self.left:
            self.emit([self.left.pop()], tup_id=1)

    def ack(self, tup_id):
        self.verdict.write_text("acked\n")

    def fail(self, tup_id):
        self.verdict.write_text("failed\n")


class Echo(Bolt):
    outputs = ["date", "text"]

    def process(self, tup):
        self.emit([Date(tup.values.date.millis + 1000), tup.values.text + "!"])


class Ticking(Topology):
    config = {
        "topology.message.timeout.secs": 2,  # A JVM's acker would forget a tree within 6 s.
        "topology.kryo.register": ["java.util.Date"],
        # Storm 2 ignores these.
        "topology.tuple.compression.enable": True,
        "topology.stats.ewma.enable": True,
        "topology.upstream.feedback.enable": True,
        "topology.upstream.feedback.freq.secs": 1,
    }
    kryo_codecs = [
        Codec(
            "java.util.Date",
            Date,
            lambda writer, date: writer.write_var_long(date.millis, True),
            lambda reader: Date(reader.read_var_long(True)),
        )
    ]

    patient = Patient.spec()
    ticker = JavaBolt.spec(
        full_class_name="Ticker",
        args_list=[9],
        inputs=[patient, GlobalStreamId("echo")],
        outputs=["date", "text", Stream(["a", "b"], name="wide")],
    )
    echo = Echo.spec(inputs=[ticker])
    narrow = Bolt.spec(inputs=[ticker["wide"]])
