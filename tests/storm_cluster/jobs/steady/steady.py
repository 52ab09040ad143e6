"""Sends the numbers below the one in the file `limit`, through bolts in every worker."""

import os
import subprocess
from pathlib import Path

import iniconfig
from steady_notes import note

from txstorm import Bolt, Grouping, Spout, Topology


class Numbers(Spout):
    outputs = ["n"]

    def initialize(self, conf, context):
        self.folder = Path(conf["folder"])
        assert "/resources/" in iniconfig.__file__, "requirements.txt should have sent it"
        assert conf["db.password"] == "hush"
        self.sent = set(map(int, (self.folder / "acked").read_text().split()))

    def activate(self):
        note(self.folder / "spout", "active", os.getpid())

    def deactivate(self):
        note(self.folder / "spout", "inactive", os.getpid())

    def next_tuple(self):
        for n in set(range(int((self.folder / "limit").read_text()))) - self.sent:
            self.sent.add(n)
            self.emit([n], tup_id=n)
        if (self.folder / "end").exists():
            self.finish()

    def ack(self, tup_id):
        note(self.folder / "acked", tup_id)

    def fail(self, tup_id):
        note(self.folder / "failed", tup_id)
        self.emit([tup_id], tup_id=tup_id)


class Sink(Bolt):
    auto_ack = False

    def initialize(self, conf, context):
        self.folder = Path(conf["folder"])
        self.child = subprocess.Popen(["sleep", "999"])  # Only the Supervisor ends it.

    def process(self, tup):
        keeps = (self.folder / f"keep-{os.getpid()}").exists()
        note(self.folder / "seen", tup.values.n, os.getpid())
        if not keeps:
            self.ack(tup)

    def cleanup(self):
        note(self.folder / "cleaned", os.getpid())


class Steady(Topology):
    config = {"topology.message.timeout.secs": 5}

    numbers = Numbers.spec()
    sink = Sink.spec(inputs={numbers: Grouping.fields("n")}, par=3)
