"""Holds a transport to the contract in `txstorm.interfaces`. docs/transports.md is the manual."""
