"""The sandbox's cluster, driven through the commands and watched from the side."""

import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from support import processes
from support.processes import ROOT, Shell
from txstorm.cluster.storm.client.leader import Leader
from txstorm.cluster.storm.client.nimbus import SEEDS, Nimbus, seeds_of

HERE = Path(__file__).parent

until = partial(processes.until, interval=0.2)


class Cluster(Shell):
    def __init__(self, folder):
        super().__init__(folder)
        self.sandbox = Path(os.environ["TXSTORM_SANDBOX"])
        self.nimbus = Nimbus("127.0.0.1", 6627)
        self.leader = Leader(seeds_of({SEEDS: os.environ["TXSTORM_NIMBUS"].split(",")}), print)

    def attempt(self, *arguments):
        return self.start("txstorm", *arguments).wait(200)

    def txstorm(self, *arguments):
        done = self.attempt(*arguments)
        assert done.status == 0, done.err
        return done

    def info(self, name):
        return self.nimbus.call("getTopologyInfoByName", name)

    def errors(self, name):
        return [one.error for errors in self.info(name).errors.values() for one in errors]

    def ports(self, name, *components):
        return {one.port for one in self.info(name).executors if one.component_id in components}

    def logs(self, name):
        files = self.sandbox.glob(f"logs/**/workers-artifacts/{name}-*/*/worker.log*")
        return "".join(file.read_text(encoding="utf-8") for file in sorted(files))

    def notes(self, pattern):
        """The words of each whole line in the files that a job wrote."""
        texts = [file.read_text(encoding="utf-8") for file in self.folder.glob(pattern)]
        return [line.split() for text in texts for line in text.split("\n")[:-1]]

    def pid_of(self, daemon, host=""):
        return int((self.sandbox / host / f"{daemon}.pid").read_text())

    def workers_left(self, host=""):
        """Every process that works in the Supervisor's folders, be it Python or a JVM."""
        left = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (process / "cwd").readlink().is_relative_to(self.sandbox / host / "local"):
                    left.append(int(process.name))
            except OSError:
                continue  # It has just ended.
        return left

    def assert_numbered_as(self, name, layout):
        info = self.info(name)
        theirs = {
            (one.component_id, one.executor_info.task_start, one.executor_info.task_end)
            for one in info.executors
        }
        components = layout.components.values()
        assert theirs == {(c.name, run[0], run[-1]) for c in components for run in c.executors}

        # A JVM numbers a component's streams from 1, in the order of their names.
        system = self.nimbus.call("getTopology", info.id)
        assert {
            (component, number, stream, tuple(part.common.streams[stream].output_fields))
            for component, part in (system.spouts | system.bolts).items()
            for number, stream in enumerate(sorted(part.common.streams), 1)
        } == {(c.name, s.number, s.name, s.fields) for c in components for s in c.streams.values()}

    def close(self):
        for topology in self.nimbus.call("getClusterInfo").topologies:
            self.txstorm("kill", topology.name, "--wait=0")
        super().close()


def example(name, language):
    page = (ROOT / "docs/guide" / name).read_text(encoding="utf-8")
    return re.search(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]


def build_jar(folder):
    classpath = "{0}/lib-worker/*:{0}/lib-common/*".format(os.environ["STORM_HOME"])
    sources = HERE.glob("java/*.java")
    javac = "javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none"
    subprocess.run([*javac, "-cp", classpath, "-d", folder, *sources], check=True)
    return shutil.make_archive(folder, "zip", folder)
