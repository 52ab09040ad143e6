"""Looks each line of a file up at an HTTP server, many at a time, and prints what it learns.

txstorm run examples/enrich.py -o input=users.txt -o url=http://127.0.0.1:8000/users/

The server answers GET URL/NAME with a JSON object that has a "city", or with 404.
"""

import json
from urllib.parse import quote

from twisted.internet import reactor
from twisted.web.client import Agent, HTTPConnectionPool, readBody

from txstorm import Bolt, ReliableSpout, Topology

TIMEOUT_SECONDS = 10


class Names(ReliableSpout):
    outputs = ["name"]

    def initialize(self, conf, context):
        if not (conf.get("input") and conf.get("url")):
            raise ValueError("name the file and the server, with -o input=FILE -o url=URL")
        self.file = open(str(conf["input"]), encoding="utf-8-sig")  # noqa: SIM115
        self.number = 0

    def next_tuple(self):
        self.number += 1
        if not (line := self.file.readline()):
            self.finish()
        elif name := line.strip():
            self.emit([name], tup_id=self.number)

    def cleanup(self):
        self.file.close()


class Locate(Bolt):
    outputs = ["name", "city"]
    concurrency = 20  # Requests in flight.
    retries = 3  # Each waits twice as long as the last.
    exit_on_exception = False  # A name that still fails does not stop the others.

    def initialize(self, conf, context):
        self.url = str(conf.get("url")).rstrip("/")
        self.pool = HTTPConnectionPool(reactor)
        self.pool.maxPersistentPerHost = self.concurrency
        self.agent = Agent(reactor, pool=self.pool)

    async def process(self, tup):
        request = self.agent.request(b"GET", f"{self.url}/{quote(tup.values.name, '')}".encode())
        response = await request.addTimeout(TIMEOUT_SECONDS, reactor)
        body = await readBody(response).addTimeout(TIMEOUT_SECONDS, reactor)
        if response.code == 200:
            self.emit([tup.values.name, json.loads(body)["city"]])
        elif response.code == 404:
            self.emit([tup.values.name, None])
        else:
            raise OSError(f"the server answered {response.code}")

    async def cleanup(self):
        await self.pool.closeCachedConnections()


class Show(Bolt):
    def process(self, tup):
        print(f"{tup.values.name}: {tup.values.city or 'unknown'}")


class Enrich(Topology):
    names = Names.spec()
    locate = Locate.spec(inputs=[names])
    show = Show.spec(inputs=[locate])
