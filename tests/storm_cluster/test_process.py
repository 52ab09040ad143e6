"""A worker in a slot is an ordinary Python process, with only the settings that were chosen."""

import gzip

from storm_cluster.harness import until
from support.processes import PRELUDE

JOB = """
import atexit, gzip

class Writer(Spout):
    def initialize(self, conf, context):
        global OUT
        OUT = gzip.open(conf["folder"] + "/out.gz", "wt")
        print(conf.get("topology.message.timeout.secs"), conf["a"], conf["b"], file=OUT)
        atexit.register(print, "at exit", file=OUT)
    def next_tuple(self):
        pass

class Job(Topology):
    config = {"b": "topology"}
    writer = Writer.spec()
"""


def test_files_are_closed_when_the_topology_is_killed(cluster):
    (cluster.folder / "app").mkdir()
    job = cluster.write("app/writer.py", PRELUDE + JOB)
    config = cluster.write("site.yaml", "{a: file, b: file}")
    cluster.txstorm("submit", job, "--config", config, "-o", f"folder={cluster.folder}")
    cluster.txstorm("kill", "writer", "--wait=0")
    until(lambda: not cluster.workers_left(), cluster.workers_left)
    written = gzip.decompress((cluster.folder / "out.gz").read_bytes())
    assert written == b"None file topology\nat exit\n"
