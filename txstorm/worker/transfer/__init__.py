"""Moves tuples to and from other workers."""
