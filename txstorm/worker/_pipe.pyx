"""The compiled twin of `_pipe.py`."""

from posix.unistd cimport write


def write_a_byte(pipe):
    if not pipe.closed:
        write(pipe.fileno(), <const char *>b"x", 1)
