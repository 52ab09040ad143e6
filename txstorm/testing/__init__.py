"""Tools for testing what is built on txstorm."""

from txstorm.testing.components import BoltHarness, SpoutHarness
from txstorm.testing.conformance.kit import TransportConformance
from txstorm.testing.connectors.sink import SinkConformance
from txstorm.testing.connectors.source import SourceConformance
from txstorm.testing.harness import TopologyHarness

__all__ = [
    "BoltHarness",
    "SinkConformance",
    "SourceConformance",
    "SpoutHarness",
    "TopologyHarness",
    "TransportConformance",
]
