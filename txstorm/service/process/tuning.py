"""What makes a worker's process faster without changing what its components see."""

import gc
import os
import sys
from contextlib import suppress


def freeze_our_imports() -> None:
    """Hide txstorm's and Twisted's objects from the garbage collector, to shorten full scans.

    Call it before the topology is imported, whose objects are collected as in any program.
    """
    gc.freeze()
    gc.enable()  # Whoever started twistd may have held it off for the imports.


def use_batch_scheduling() -> None:
    """A woken thread needs the GIL, so it gains nothing by preempting the one that holds it."""
    if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
