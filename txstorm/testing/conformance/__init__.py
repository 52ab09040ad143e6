"""Holds a transport to the contract in `txstorm.interfaces`.

docs/reference/transports.md is the manual.
"""
