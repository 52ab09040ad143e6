"""A Python bolt between a spout and a bolt that the JVM plays."""

from txstorm import Bolt, Grouping, Spout, Topology


class Source(Spout):
    outputs = ["key", "number"]


class Relay(Bolt):
    outputs = ["key", "number"]

    def process(self, tup):
        self.emit(tup.values)


class Sink(Bolt):
    pass


class RelayJob(Topology):
    source = Source.spec(par=4)
    relay = Relay.spec(inputs={source: Grouping.fields("key")}, par=2, config={"topology.tasks": 6})
    sink = Sink.spec(inputs={relay: Grouping.fields("key")}, par=7)
