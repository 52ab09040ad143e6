"""A secured sandbox, as its user sees it and as its administrator does."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

from storm_cluster.harness import Cluster
from txstorm.cluster.files import read_conf
from txstorm.cluster.storm import security
from txstorm.cluster.storm.client.nimbus import Nimbus, seeds_of
from txstorm.cluster.storm.slot import Slot
from txstorm.cluster.storm.supervised.zookeeper import ClusterState
from txstorm.config import is_secret

JOB = Path(__file__).parent / "jobs" / "ticking.py"
PAYLOAD = "storm.zookeeper.topology.auth.payload"


class SecuredCluster(Cluster):
    def __init__(self, folder):
        super().__init__(folder)
        self.client = self.sandbox / "client"
        self.login = read_conf(self.client / "storm.yaml")
        seeds = seeds_of({"nimbus.seeds": os.environ["TXSTORM_NIMBUS"].split(",")})
        self.nimbus = Nimbus.find(seeds, security.transport_to("nimbus", self.login))

    def refusal(self, *options):
        """The one line with which `txstorm list` fails."""
        done = self.attempt("list", *options)
        assert (done.status, done.out) == (1, "")
        (line,) = done.err.splitlines()
        return line

    def conf_of(self, name):
        return json.loads(self.nimbus.call("getTopologyConf", self.info(name).id))

    @contextmanager
    def zookeeper(self, conf):
        """A kazoo client that has logged in as a worker with `conf` would."""
        state = ClusterState.connect(Slot("", "", "", 0, 0), conf)
        try:
            yield state._client
        finally:
            state.close()

    def broken_python(self):
        """One in which the topology's packages do not import, as if for another platform."""
        script = '#!/bin/sh\nrm -rf resources/site-packages/twisted\nexec python3 "$@"'
        python = self.folder / self.write("python", script)
        python.chmod(0o755)
        return python

    def users_secrets(self):
        jaas = "".join(file.read_text() for file in self.client.glob("*.jaas"))
        passwords = [value for key, value in self.login.items() if is_secret(key)]
        return [*passwords, *re.findall(r'password="(.*)"', jaas)]
