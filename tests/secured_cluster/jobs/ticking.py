"""Sends numbers between two workers for as long as it runs, and fails once on the way."""

import time

from txstorm import Bolt, Spout, Topology


class Numbers(Spout):
    outputs = ["n"]

    def initialize(self, conf, context):
        assert conf["db.password"] == "hush-" + "hush"
        self.n = 0

    def next_tuple(self):
        time.sleep(0.1)
        self.n += 1
        self.emit([self.n], tup_id=self.n)

    def ack(self, tup_id):
        print("acked", tup_id, flush=True)


class Sink(Bolt):
    exit_on_exception = False

    def process(self, tup):
        if tup.values.n == 30:
            raise ValueError("a passing trouble")


class Ticking(Topology):
    # Otherwise a worker with no token would log in by the daemons' file, and no test would notice.
    config = {"java.security.auth.login.config": "/no/such/file"}
    numbers = Numbers.spec()
    sink = Sink.spec(inputs=[numbers], par=2)
