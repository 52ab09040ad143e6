"""Moves tuples and control messages between workers. `coordination` acts on the latter."""
