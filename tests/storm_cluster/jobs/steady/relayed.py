"""steady.py's numbers, by way of Java."""

from steady import Numbers, Sink

from txstorm import Grouping, JavaBolt, Topology

BY_NUMBER = Grouping.fields("n")


class Relayed(Topology):
    config = {"topology.message.timeout.secs": 10, "topology.acker.executors": 1}

    numbers = Numbers.spec()
    relay = JavaBolt.spec(full_class_name="Pass", inputs={numbers: BY_NUMBER}, outputs=["n"], par=2)
    sink = Sink.spec(inputs={relay: BY_NUMBER}, par=2)
