import re
import sys
import textwrap

import pytest

from txstorm.cluster.files import load_topology

PRELUDE = """
import json, logging, signal
from streamparse import *
from streamparse.thrift import GlobalStreamId

class Rows(Spout):
    outputs = ["n"]
    def initialize(self, conf, context):
        self.rows = list(enumerate(conf.get("rows", [1])))
    def next_tuple(self):
        if self.rows:
            index, row = self.rows.pop(0)
            self.emit([row], tup_id=index)
    def ack(self, tup_id):
        print("ack", tup_id)
    def fail(self, tup_id):
        print("fail", tup_id)

class Show(Bolt):
    def process(self, tup):
        print(self.component_name, *map(repr, tup.values))
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads a streamparse topology from its source, and then forgets its modules."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(source, **modules):
        for name, text in {"job": PRELUDE + textwrap.dedent(source), **modules}.items():
            path = tmp_path / f"{name}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return load_topology(str(tmp_path / "job.py"), {})[1]

    yield load
    for name in [name for name in sys.modules if re.match(r"(job|lib)\b", name)]:
        del sys.modules[name]


@pytest.fixture
def printed(capsys):
    return lambda: capsys.readouterr().out.splitlines()
