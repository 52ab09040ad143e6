"""Apache Storm's worker, in Python, on Twisted."""

from txstorm.topology import (
    Bolt,
    GlobalStreamId,
    Grouping,
    JavaBolt,
    JavaSpout,
    ReliableSpout,
    Spout,
    Stream,
    Topology,
    TopologyContext,
    Tuple,
)
from txstorm.transport import TaskMessage, TransportFactory

__all__ = [
    "Bolt",
    "GlobalStreamId",
    "Grouping",
    "JavaBolt",
    "JavaSpout",
    "ReliableSpout",
    "Spout",
    "Stream",
    "TaskMessage",
    "Topology",
    "TopologyContext",
    "TransportFactory",
    "Tuple",
]
