"""Apache Storm's worker, in Python, on Twisted."""

from txstorm.scripting import run
from txstorm.topology import (
    BatchingBolt,
    Bolt,
    GlobalStreamId,
    Grouping,
    JavaBolt,
    JavaSpout,
    ReliableSpout,
    Spout,
    StatefulBolt,
    Stream,
    TicklessBatchingBolt,
    Topology,
    TopologyContext,
    Tuple,
    ValueType,
)
from txstorm.transport import TaskMessage, TransportFactory

__all__ = [
    "BatchingBolt",
    "Bolt",
    "GlobalStreamId",
    "Grouping",
    "JavaBolt",
    "JavaSpout",
    "ReliableSpout",
    "Spout",
    "StatefulBolt",
    "Stream",
    "TaskMessage",
    "TicklessBatchingBolt",
    "Topology",
    "TopologyContext",
    "TransportFactory",
    "Tuple",
    "ValueType",
    "run",
]
