"""Reads orders from a Redis stream, and acks each there once it is stored. Needs `redis`.

redis-cli XADD orders '*' customer ada amount 30
txstorm run examples/redis_stream.py --restart -o redis=redis://127.0.0.1:6379
redis-cli HGETALL orders:ada

Redis keeps an entry pending until it is acked, so a spout that was killed finds its own again.
An order may then be processed twice, so it is stored under its id, where a repeat does no harm.
"""

from collections import deque

import redis

from txstorm import Bolt, Spout, Topology

STREAM, GROUP, REJECTS = "orders", "txstorm", "orders-rejected"
MAX_TRIES = 5


def connect(conf):
    if not conf.get("redis"):
        raise ValueError("name the server with -o redis=redis://HOST:PORT")
    return redis.Redis.from_url(conf["redis"], decode_responses=True, encoding_errors="replace")


class Orders(Spout):
    outputs = ["id", "order"]

    def initialize(self, conf, context):
        self.redis = connect(conf)
        self.consumer = f"task-{context.task_index}"  # The same after a restart.
        self.cursor = "0"  # First what this consumer left pending. Then ">", for new entries.
        self.in_flight = {}
        self.unsent = deque()
        try:
            self.redis.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise

    def next_tuple(self):
        if not self.unsent:
            self.read()
        if self.unsent:
            entry_id, order = self.unsent.popleft()
            self.in_flight[entry_id] = order, 1
            self.emit([entry_id, order], tup_id=entry_id)

    def read(self):
        # It does not block, since acks wait for as long as `next_tuple` runs.
        reply = self.redis.xreadgroup(GROUP, self.consumer, {STREAM: self.cursor}, count=100)
        entries = reply[0][1] if reply else []
        self.unsent.extend(entries)
        if self.cursor != ">":
            self.cursor = entries[-1][0] if entries else ">"

    def ack(self, entry_id):
        self.redis.xack(STREAM, GROUP, entry_id)
        del self.in_flight[entry_id]

    def fail(self, entry_id):
        order, tries = self.in_flight[entry_id]
        if tries < MAX_TRIES:
            self.in_flight[entry_id] = order, tries + 1
            self.replay(entry_id, delay=0.1 * tries)
        else:
            self.redis.xadd(REJECTS, {**order, "id": entry_id})
            self.ack(entry_id)
            self.dismiss(entry_id)

    def cleanup(self):
        self.redis.close()


class Store(Bolt):
    exit_on_exception = False  # A malformed order fails only its own tuple.

    def initialize(self, conf, context):
        self.redis = connect(conf)

    def process(self, tup):
        entry_id, order = tup.values
        self.redis.hset(f"orders:{order['customer']}", entry_id, int(order["amount"]))

    def cleanup(self):
        self.redis.close()


class Ledger(Topology):
    orders = Orders.spec()
    store = Store.spec(inputs=[orders], par=2)
