"""A worker: routing, executors, acking, and the transfer of tuples to its peers."""
