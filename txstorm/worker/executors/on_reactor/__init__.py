"""Runs components that are written with `async def`. The reactor drives their executors."""
