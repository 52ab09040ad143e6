"""The bounded queues in which tuples wait for their tasks."""
