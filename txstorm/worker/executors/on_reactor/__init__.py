"""Runs `async def` components on the reactor. Only a topology that has one imports this."""
