"""Where there is a compiler, the `.pyx` twin replaces this module, and keeps the GIL."""

from contextlib import suppress
from io import FileIO


def write_a_byte(pipe: FileIO) -> None:
    """Do nothing if the pipe is full or closed."""
    with suppress(OSError, ValueError):
        pipe.write(b"x")
