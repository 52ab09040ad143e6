"""Sources and sinks, which take part in checkpoints so that each record counts exactly once.

This package's own names are for those who write a connector. The connectors are in its modules.
"""

from txstorm.connectors.components import Setting, Sink, Source
from txstorm.connectors.interfaces import (
    BatchId,
    IPartitionReader,
    ISink,
    ISource,
    ISpool,
    SinkContext,
)

__all__ = [
    "BatchId",
    "IPartitionReader",
    "ISink",
    "ISource",
    "ISpool",
    "Setting",
    "Sink",
    "SinkContext",
    "Source",
]
