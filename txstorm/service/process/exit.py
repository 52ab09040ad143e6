"""Ends a worker's process as Python ends any program, and with the worker's own status.

twistd exits with 0 whatever happened, and `os._exit` would skip other `atexit` handlers and the
closing of files. So Python is left to finish, and the C library's own exit handlers, which run
after that, set the status or raise the signal.
"""

import atexit
import ctypes
import errno
import gc
import io
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType

from txstorm.cluster.outcome import FAILURE, SUCCESS
from txstorm.service.process import prints
from txstorm.transport.deadline import STEPS

LAST_CHANCE = 1.0  # Seconds for files and `atexit` handlers, once the exit has been given up.
_STUCK_THREAD = "a component's thread did not end: stop it in cleanup"
_STUCK_HANDLER = "an atexit handler did not return in time: do slow work in end_of_input"
_LATE_EMIT = "a thread emitted after its component's end: wait for it in end_of_input"
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO
_FILE = io.IOBase.__mro__[1]  # The real base class. Asking the abstract one is far slower.


class Exit:
    """Create this before the topology is imported, so that our `atexit` handler runs last.

    `signals` is the list to which the signals that stop the process will be added. `on_failure`
    is told of whatever goes wrong during the exit.
    """

    def __init__(self, signals: Sequence[int], on_failure: Callable[[str], object]) -> None:
        self.status = SUCCESS
        self.has_lost_work: Callable[[], bool] = lambda: False
        """Asked once Python has waited for the threads, which may have emitted meanwhile."""
        self._signals = signals
        self._on_failure = on_failure
        self._our_modules = set(sys.modules)
        atexit.register(self._finish)

    def watch(self, patience: float) -> None:
        """Give up on the exit if it hangs for that many seconds."""
        threading.Thread(target=self._watch, args=[patience], name="exit", daemon=True).start()

    def _watch(self, patience: float) -> None:
        while True:
            for _ in range(STEPS):  # A pause of the whole process uses up only one step.
                time.sleep(patience / STEPS)
            others = set(threading.enumerate()) - {threading.main_thread()}
            has_threads = any(not thread.daemon for thread in others)
            if has_threads or self._signals or self.status == FAILURE:
                break  # Otherwise the `atexit` handlers may take as long as they need.
        threading.Timer(LAST_CHANCE, os._exit, [FAILURE]).start()
        self._fail(_STUCK_THREAD if has_threads else _STUCK_HANDLER)
        self._flush_files()
        if has_threads:  # Python would run the handlers only after those threads.
            atexit._run_exitfuncs()
        os._exit(FAILURE)

    def _fail(self, cause: str) -> None:
        self.status = FAILURE
        self._on_failure(cause)

    def _finish(self) -> None:
        if self.has_lost_work():
            self._fail(_LATE_EMIT)
        prints.restore_streams()
        self._flush_files()
        # Python finalises a module's globals only if it can free them, or can still find their
        # module. A daemon thread or a frozen object of ours may prevent the first.
        for name, module in list(sys.modules.items()):
            if name not in self._our_modules and type(module) is ModuleType:
                vars(module)["_txstorm_module"] = module
        if self.status != SUCCESS:  # It runs after any signal, which a container's PID 1 survives.
            _call_after_python("_exit", self.status)
        # A service manager takes death by SIGTERM for a clean stop, so a bad status comes first.
        # But a shell ends a script at Ctrl-C only if the command died by SIGINT.
        if self._signals and (self.status == SUCCESS or self._signals[0] == signal.SIGINT):
            _call_after_python("raise", self._signals[0])  # Python has removed our handler by then.

    def _flush_files(self) -> None:
        """Python flushes a file in its finaliser, which never runs if a thread holds the file."""
        for file in gc.get_objects():
            if issubclass(type(file), _FILE):
                try:
                    if file.writable() and not _is_standard_stream(file):
                        file.flush()
                except Exception as error:  # Most mean that it is closed, or that its peer is.
                    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                        self._fail(f"cannot write the end of {file!r}: {error.strerror}")


def _is_standard_stream(file: io.IOBase) -> bool:
    """The standard streams are flushed already, unless a thread is stuck writing to one."""
    with suppress(io.UnsupportedOperation):
        return isinstance(file, io.TextIOWrapper | io.BufferedWriter) and file.fileno() in (1, 2)
    return False


def _call_after_python(function: str, argument: int) -> None:
    libc = ctypes.CDLL(None)
    at_exit = libc["__cxa_atexit"]  # Unlike `atexit`, it passes an argument. The last runs first.
    at_exit(libc[function], ctypes.c_void_p(argument), None)
    at_exit(libc["fflush"], None, None)
