"""What becomes of an exception in a component."""

import inspect
import time
from collections import deque
from collections.abc import Callable

from txstorm.errors import CheckpointError, ConnectorError, StoreError, TopologyError
from txstorm.topology.tuples import Tuple
from txstorm.tracebacks import format_user_error, users_part
from txstorm.worker.monitoring.error_history import ErrorHistory
from txstorm.worker.monitoring.observer import Observer
from txstorm.worker.monitoring.stats import describe, log
from txstorm.worker.waker import Waker

# A method that is called with no tuple, such as `next_tuple`, can raise hundreds of times a second.
LOG_BURST = 5
LOG_INTERVAL = 10.0
_MAX_TYPES = 20


class _LogLimit:
    """Admits a burst of one method's exceptions, and then one in each interval."""

    def __init__(self, now: float) -> None:
        self.skipped = 0
        self._allowance = float(LOG_BURST)
        self._asked_at = now
        self._types: set[str] = set()

    def admits(self, error: BaseException, now: float) -> bool:
        self._allowance = min(LOG_BURST, self._allowance + (now - self._asked_at) / LOG_INTERVAL)
        self._asked_at = now
        name = type(error).__name__
        if name not in self._types and len(self._types) < _MAX_TYPES:
            self._types.add(name)  # A flood of one type must not hide the first of another.
        elif self._allowance < 1:
            self.skipped += 1
            return False
        self._allowance = max(0, self._allowance - 1)
        return True


class ErrorReporter:
    """Logs and counts components' exceptions, on any thread. Keeps the first that is fatal."""

    def __init__(
        self,
        reactor_waker: Waker,
        observer: Observer | None = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self.history = ErrorHistory()
        self.now = now
        self._log_limits: dict[tuple[int, str], _LogLimit] = {}
        self.fatal: str | None = None
        self.is_final = False
        """Whether the worker must end even if it could go back to a checkpoint."""
        self.culprit: object = None
        """Stands for the record on which this attempt has failed, if that is known."""
        self._has_recovered = False
        self._fatal_entries: deque[tuple[str, str]] = deque(maxlen=_MAX_TYPES)
        self.survived = 0  # Those for which no tuple can be failed, to make up for them.
        self._reactor_waker = reactor_waker
        self._observer = observer

    def end_worker(self, cause: str) -> None:
        self.is_final = True
        self.end_attempt(cause)

    def end_attempt(self, cause: str) -> None:
        """End the worker, unless it has checkpoints to go back to."""
        self.fatal = self.fatal or cause
        self._reactor_waker.wake()

    def end_for(self, error: BaseException, cause: str, at_start: bool) -> None:
        """What goes wrong at the very start is a mistake, and another attempt would repeat it."""
        if isinstance(error, CheckpointError) or (at_start and not self._has_recovered):
            self.end_worker(cause)
        else:
            self.end_attempt(cause)

    def blame(self, component: str, record: object) -> None:
        self.culprit = self.culprit or (component, describe(record))

    def note_recovery(self) -> None:
        self.fatal, self.culprit, self.survived, self._has_recovered = None, None, 0, True

    def report(
        self,
        component: str,
        task: int,
        method: str,
        error: BaseException,
        tup: Tuple | None,
        fatal: bool,
    ) -> None:
        summary = f"{component!r} (task {task}) raised {type(error).__name__} in {method}"
        of_tup = "" if tup is None else f" of {describe(tup)}"
        now = self.now()
        self.history.add(task, method, error, users_part(error.__traceback__), now)
        limit = self._log_limits.setdefault((task, method), _LogLimit(now))
        # The log is the only record of which tuple raised, so those are never left out.
        if fatal and isinstance(error, CheckpointError | ConnectorError | StoreError):
            summary = f"{component!r}: {error}"  # These say all, and a traceback would be ours.
        elif fatal:
            self._log_fatal(summary + of_tup, error, component=component)
        elif tup is not None or limit.admits(error, now):
            skipped, limit.skipped = limit.skipped, 0
            log.error(
                "{summary}{tup}{skipped}\n{traceback}",
                summary=summary,
                component=component,
                tup=of_tup,
                skipped=f", after {skipped:,} more that were not logged" if skipped else "",
                traceback=format_user_error(error),
            )
        if self._observer is not None:
            self._observer.note_error(error, summary + of_tup, fatal)
        if fatal:
            if tup is not None and not isinstance(error, ConnectorError | StoreError):
                self.blame(component, tup.values)
            self.end_for(error, summary, at_start=method == "initialize")
        elif tup is None or tup.settled:
            self.survived += 1

    def report_stray(self, summary: str, error: BaseException) -> None:
        """End the worker for an exception in work that a component started and left."""
        self._log_fatal(summary, error)
        if self._observer is not None:
            self._observer.note_error(error, summary, True)
        self.end_attempt(summary)

    def _log_fatal(self, summary: str, error: BaseException, **fields: str) -> None:
        """Each attempt may meet the same exception, which needs its traceback only once."""
        traceback = format_user_error(error)
        earlier = list(self._fatal_entries) if self._has_recovered else []
        if traceback not in [entry[1] for entry in earlier]:
            log.error("{summary}\n{traceback}", summary=summary, traceback=traceback, **fields)
        elif (summary, traceback) not in earlier:
            log.error("{summary}, with the same traceback as before", summary=summary, **fields)
        self._fatal_entries.append((summary, traceback))


def refuse_awaitable(result: object, method: str) -> None:
    """On a thread nothing would wait for it, so its work would count as done."""
    if result is not None and inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TopologyError(
            f"{method} returned a {type(result).__name__}, which nothing would wait for. To await, "
            "write process, process_many, process_batch or next_tuple as `async def`, with no "
            "decorator that makes it a plain `def`, as inlineCallbacks does"
        )
