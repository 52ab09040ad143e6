"""What topology authors write, and how Storm numbers it. Nothing here does I/O."""

from txstorm.topology.batching import BatchingBolt, TicklessBatchingBolt
from txstorm.topology.components import Bolt, ReliableSpout, Spout
from txstorm.topology.context import TopologyContext
from txstorm.topology.groupings import Grouping
from txstorm.topology.hashing import fields_index
from txstorm.topology.java import JavaBolt, JavaSpout
from txstorm.topology.specs import GlobalStreamId, Stream, Topology
from txstorm.topology.stateful import StatefulBolt
from txstorm.topology.tuples import Tuple
from txstorm.wire.native.classes import ValueType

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
    "TicklessBatchingBolt",
    "Topology",
    "TopologyContext",
    "Tuple",
    "ValueType",
    "fields_index",
]
