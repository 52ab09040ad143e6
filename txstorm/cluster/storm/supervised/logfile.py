"""Keeps a slot's log within bounds, as Storm's own logging would."""

import os
from contextlib import suppress
from itertools import pairwise

from txstorm.cluster.storm.slot import Slot
from txstorm.config import MIB

MAX_BYTES = 100 * MIB
KEPT_FILES = 9


def rotate_if_full(slot: Slot) -> None:
    """The log is the standard streams, so it also has what C code and child processes write."""
    if os.fstat(1).st_size < MAX_BYTES:
        return
    names = ["worker.log", *(f"worker.log.{number}" for number in range(1, KEPT_FILES + 1))]
    for newer, older in reversed(list(pairwise(names))):
        with suppress(FileNotFoundError):
            slot.path("artifacts", newer).replace(slot.path("artifacts", older))
    slot.capture_output()
