"""Shows what workers are doing, and says what holds them up.

docs/reference/monitoring.md is the manual.
"""
