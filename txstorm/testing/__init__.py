"""Tools for testing what is built on txstorm."""

from txstorm.testing.conformance.suite import TransportConformance

__all__ = ["TransportConformance"]
