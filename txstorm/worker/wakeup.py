"""Lets an executor's thread ask the reactor for a turn, and go on with its own.

`callFromThread` releases the GIL to write to the reactor's pipe, and the reactor then wakes in time
to take it. So the reactor would send a busy emitter's first tuple alone, and then its second, with
a system call and two switches of thread for each. This pipe is written with the GIL held. The
reactor gets its turn when the emitter waits, or after Python's switch interval, and finds a batch.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import FileIO
from typing import Any

from twisted.internet.interfaces import IReadDescriptor
from twisted.python.failure import Failure
from zope.interface import implementer

from txstorm.worker._pipe import write_a_byte


@implementer(IReadDescriptor)
class _Reader:
    def __init__(self, pipe: FileIO, callback: Callable[[], object]) -> None:
        self._pipe, self._callback = pipe, callback

    def fileno(self) -> int:
        return self._pipe.fileno()

    def doRead(self) -> None:
        self._pipe.read(64)
        self._callback()

    def connectionLost(self, reason: Failure) -> None:
        """The reactor has stopped."""

    def logPrefix(self) -> str:
        return "-"


@contextmanager
def open_wakeup(reactor: Any, callback: Callable[[], object]) -> Iterator[Callable[[], object]]:
    """Give a function that any thread may call, to have the reactor call `callback` soon."""
    ends = os.pipe()
    with FileIO(ends[0]) as read_end, FileIO(ends[1], "w") as write_end:
        for end in ends:
            os.set_blocking(end, False)
        reader = _Reader(read_end, callback)
        reactor.addReader(reader)
        try:
            yield partial(write_a_byte, write_end)
        finally:
            reactor.removeReader(reader)
