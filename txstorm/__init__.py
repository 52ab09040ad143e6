"""Apache Storm's worker, in Python, on Twisted."""

from importlib import import_module
from typing import TYPE_CHECKING

from txstorm import lazy_imports

with lazy_imports.postponed("http.cookiejar"):
    import twisted.python.compat as _  # noqa: F401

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

# These are imported on first use, so that a topology without them does not pay for them.
if TYPE_CHECKING:
    from txstorm.topology.joins import AsOfJoin, IntervalJoin
    from txstorm.topology.windows import (
        CountWindow,
        Session,
        Sliding,
        Tumbling,
        Window,
        WindowedBolt,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'txstorm' has no attribute {name!r}")
        module = "joins" if name.endswith("Join") else "windows"
        return getattr(import_module(f"txstorm.topology.{module}"), name)


__all__ = [
    "AsOfJoin",
    "BatchingBolt",
    "Bolt",
    "CountWindow",
    "GlobalStreamId",
    "Grouping",
    "IntervalJoin",
    "JavaBolt",
    "JavaSpout",
    "ReliableSpout",
    "Session",
    "Sliding",
    "Spout",
    "StatefulBolt",
    "Stream",
    "TaskMessage",
    "TicklessBatchingBolt",
    "Topology",
    "TopologyContext",
    "TransportFactory",
    "Tumbling",
    "Tuple",
    "ValueType",
    "Window",
    "WindowedBolt",
    "run",
]
