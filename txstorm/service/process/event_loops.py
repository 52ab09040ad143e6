"""Gives a threaded component the asyncio loop that a program's main thread gets on demand."""

import asyncio
import sys
import threading
from typing import Any

from txstorm.worker import ComponentThread


def make_loops_on_demand() -> None:
    if sys.version_info >= (3, 14):  # From then on, not even a main thread is given one.
        return
    policy: Any = asyncio.get_event_loop_policy()

    def get_event_loop() -> Any:
        try:
            return type(policy).get_event_loop(policy)
        except RuntimeError:
            if not isinstance(threading.current_thread(), ComponentThread):
                raise
        policy.set_event_loop(loop := policy.new_event_loop())
        return loop

    policy.get_event_loop = get_event_loop
