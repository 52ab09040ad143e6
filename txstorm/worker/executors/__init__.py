"""Feeds tasks their input, on a thread or on the reactor."""
