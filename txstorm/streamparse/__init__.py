"""Runs streamparse projects unchanged, by adapting their components to txstorm's as they load.

Only `project` can be imported without the `streamparse` extra.
"""
