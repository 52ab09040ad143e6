"""Tools for testing what is built on txstorm."""

from txstorm.testing.components import BoltHarness, SpoutHarness
from txstorm.testing.conformance.kit import TransportConformance
from txstorm.testing.harness import TopologyHarness

__all__ = ["BoltHarness", "SpoutHarness", "TopologyHarness", "TransportConformance"]
