"""Apache Storm's worker, in Python, on Twisted."""
