"""Holds a source or a sink to the contract in `txstorm.connectors.interfaces`.

The kit stands in for the workers: it makes the calls that they would, in the orders that crashes,
stalls and rescaling bring about. docs/guide/writing-a-connector.md is the manual.
"""
