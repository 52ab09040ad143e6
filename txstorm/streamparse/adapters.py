"""Ordinary spouts and bolts that each hold a streamparse one, and play the JVM's part for it."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pystorm
from twisted.logger import Logger, LogLevel

from txstorm.config import MIB
from txstorm.errors import EmitError
from txstorm.streamparse.modules import Originals
from txstorm.streamparse.pipe import Message, Pipe, storm_conf, through_json
from txstorm.streamparse.tenancy import Tenant
from txstorm.topology import BatchingBolt, Bolt, Spout, TicklessBatchingBolt, TopologyContext, Tuple
from txstorm.topology.components import Component

# What a bolt's task may hold, in batches or unacked. A streamparse bolt expects no limit.
MAX_HELD = 100_000
MAX_HELD_BYTES = 128 * MIB

_LEVELS = LogLevel.debug, LogLevel.debug, LogLevel.info, LogLevel.warn, LogLevel.error

_log = Logger("txstorm.streamparse")  # Storm's UI shows its errors.


class Surroundings(NamedTuple):
    """What the tasks of one component need to know of their project and topology."""

    originals: Originals
    working_folder: Path | None
    config: dict[str, Any]
    streams: dict[str, Any]


class _Adapter(Component):
    __wrapped__: ClassVar[type[Any]]
    at: ClassVar[Surroundings]

    _expects_timeouts = True  # Code written for Storm may never ack a tuple, to have it replayed.
    legacy: Any = None
    _muted = ""  # A command to ignore.
    _shows_debug = False

    def initialize(self, conf: dict[str, Any], context: TopologyContext) -> None:
        self._log = Logger(self.logger.name)
        self._tenant = Tenant(self.at.originals, self.at.working_folder, self._log)
        handshake = storm_conf(conf | self.at.config), deepcopy({**context, **self.at.streams})
        try:
            self._tenant.run(self._start, self._tenant.import_class(self.__wrapped__), *handshake)
        except BaseException:
            self._tenant.leave()  # The worker will not call `cleanup`.
            raise

    def _start(self, cls: Any, conf: dict[str, Any], context: dict[str, Any]) -> None:
        legacy = self.legacy = _construct(cls)
        legacy.serializer.send_message = self._obey
        self._send = legacy.serializer.incoming.append
        self._set_up_logging(conf, context)
        legacy.storm_conf = conf
        legacy.initialize(conf, context)

    def _set_up_logging(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        """pystorm logs to a file or else to Storm. Here the worker's log has the lines anyway."""
        if conf.get("pystorm.log.path"):
            try:
                self.legacy._setup_component(conf, context)
            except OSError as error:  # As when a cluster's environment is run on a laptop.
                self._log.warn("Keeping no log file: {error}", error=error)
        self._muted = "log"  # It announces its handler.
        self.legacy._setup_component(conf | {"pystorm.log.path": None}, context)
        self._muted = ""
        logging.root.handlers[-1].setFormatter(_Formatter(self.legacy.logger.name))
        self._shows_debug = self.legacy.logger.level <= logging.DEBUG

    def cleanup(self) -> None:
        try:
            self._tenant.terminate()
        finally:
            self._tenant.leave()
            self.legacy = None  # Freed now, on its thread, it closes the files that it holds.

    def _deliver(self, message: Message) -> None:
        self._send(message)
        self._call(self.legacy._run)

    def _call(self, method: Callable[[], object]) -> None:
        try:
            self._tenant.run(method)
        except Exception as error:
            self.exit_on_exception = self.legacy.exit_on_exception
            self._muted = "error"  # The worker reports it.
            try:
                # This fails what `auto_fail` says to.
                self._tenant.run(self.legacy._handle_run_exception, error)
            finally:
                self._muted = ""
            raise

    def _obey(self, message: Message) -> None:
        match message["command"]:
            case "sync" | self._muted:
                pass
            case "emit":
                tasks = self._emit(list(map(through_json, message["tuple"])), message)
                if "need_task_ids" not in message and "task" not in message:
                    self.legacy._pending_task_ids.append(tasks)
            case "log":
                # As in Storm, `pystorm.log.level` does not hold back what `log` is given.
                level = _LEVELS[message["level"]]
                if level is not LogLevel.debug or self._shows_debug:
                    self._log.emit(level, "{text}", text=message["msg"])
            case "error":
                _log.error(
                    "{component!r} (task {task}) reports: {text}",
                    component=self.component_name,
                    task=self.task_id,
                    text=message["msg"].rstrip(),
                )
            case "metrics":
                if self._shows_debug:
                    self._log.debug("metric {name!r}: {params!r}", **message)
            case command:
                raise EmitError(f"{self.component_name!r} sent the unknown command {command!r}")

    def _emit(self, values: list[Any], message: Message) -> list[int] | None:
        raise NotImplementedError


class _Formatter(logging.Formatter):
    """The worker's log has the time and the task, so a line needs only another logger's name."""

    def __init__(self, own_logger: str) -> None:
        super().__init__()
        self._own_logger = own_logger

    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record)
        return text if record.name == self._own_logger else f"{record.name}: {text}"


def _construct(cls: Any) -> Any:
    pystorm.component._SERIALIZERS["json"] = Pipe
    legacy = cls.__new__(cls)
    legacy._batch_entry = lambda: None  # Ends a tickless bolt's thread: the worker has timers.
    name = threading.current_thread().name
    legacy.__init__(serializer="json")
    threading.current_thread().name = name
    return legacy


class SpoutAdapter(_Adapter, Spout):
    def next_tuple(self) -> None:
        self._deliver({"command": "next"})

    def activate(self) -> None:
        self._deliver({"command": "activate"})

    def deactivate(self) -> None:
        self._deliver({"command": "deactivate"})

    def ack(self, tup_id: Any) -> None:
        self._deliver({"command": "ack", "id": tup_id})

    def fail(self, tup_id: Any) -> None:
        self._deliver({"command": "fail", "id": tup_id})
        if type(self.legacy).fail in (pystorm.Spout.fail, pystorm.ReliableSpout.fail):
            super().fail(tup_id)  # These replay at once or never, so it may have failed for good.

    def _emit(self, values: list[Any], message: Message) -> list[int] | None:
        get = message.get
        tup_id = through_json(get("id"))
        return self.emit(values, tup_id, get("stream"), get("task"), get("need_task_ids", True))


class _Id(str):
    """A tuple's id, which keeps the tuple for exactly as long as the bolt keeps the id."""

    __slots__ = ("tup",)
    tup: Tuple

    def __reduce__(self) -> Any:
        return str, (str(self),)


class BoltAdapter(_Adapter, Bolt):
    auto_ack = auto_anchor = auto_fail = False  # The legacy bolt has its own.

    def __init__(self) -> None:
        # For an id that the bolt has copied, as through a database. Some bolts never ack.
        self._unsettled: OrderedDict[str, Tuple] = OrderedDict()
        self._unsettled_bytes = 0

    def process(self, tup: Tuple) -> None:
        tup_id = _Id(tup.id)
        tup_id.tup = self._unsettled[tup_id] = tup
        self._unsettled_bytes += tup.nbytes
        while len(self._unsettled) > MAX_HELD or self._unsettled_bytes > MAX_HELD_BYTES:
            try:
                self._unsettled_bytes -= self._unsettled.popitem(last=False)[1].nbytes
            except KeyError:  # Another thread has just acked the last.
                break
        self._deliver(_tuple_message(tup_id, tup, tup.values))

    def process_tick(self, tup: Tuple) -> None:
        tup_id, (seconds,) = _Id(tup.id), tup.values
        tup_id.tup = tup
        self._deliver(_tuple_message(tup_id, tup, [seconds if seconds % 1 else int(seconds)]))

    def _obey(self, message: Message) -> None:
        command = message["command"]
        if command == "ack" or command == "fail":
            if tup := self._unsettled.pop(message["id"], None):
                self._unsettled_bytes -= tup.nbytes
            if tup := tup or getattr(message["id"], "tup", None):
                (self.ack if command == "ack" else self.fail)(tup)
        else:
            super()._obey(message)

    def _emit(self, values: list[Any], message: Message) -> list[int] | None:
        if not self.outputs:  # Older Storm allowed it, and nothing can be reading.
            return []
        get = message.get
        anchors = list(map(self._find, get("anchors", ())))
        return self.emit(values, get("stream"), anchors, get("task"), get("need_task_ids", True))

    def _find(self, tup_id: str) -> Tuple:
        tup = tup_id.tup if type(tup_id) is _Id else self._unsettled.get(tup_id)
        if tup is None:
            raise EmitError(
                f"{self.component_name!r} anchored a tuple to {tup_id!r}, which is not the id of "
                "one that it holds: emit before the ack"
            )
        return tup


def _tuple_message(tup_id: _Id, tup: Tuple, values: object) -> Message:
    origin = tup.origin
    return {
        "id": tup_id,
        "comp": origin.component,
        "stream": origin.name,
        "task": tup.task,
        "tuple": values,
    }


class BatchingAdapter(BoltAdapter, BatchingBolt):
    """The legacy bolt keeps its own batches. The worker holds just one of their tuples, so that
    `process_batch` is called when they are due, and when the worker drains."""

    _is_armed = _has_warned = False
    _held = _held_bytes = 0

    def initialize(self, conf: dict[str, Any], context: TopologyContext) -> None:
        super().initialize(conf, context)
        self.ticks_between_batches = self.legacy.ticks_between_batches
        self.secs_between_batches = getattr(self.legacy, "secs_between_batches", 0)
        self.max_held = getattr(self.legacy, "max_held", MAX_HELD)
        self._max_bytes = getattr(self.legacy, "max_held_bytes", MAX_HELD_BYTES)

    def process(self, tup: Tuple) -> None:
        if not self.legacy._batches:
            self._held = self._held_bytes = 0
        self._held += 1
        self._held_bytes += tup.nbytes
        super().process(tup)
        self._arm(tup)
        if self._held >= self.max_held or self._held_bytes >= self._max_bytes:
            self._process_early()

    def _process_early(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._log.warn(
                "Processing batches early, at {count} tuples of {size} bytes: batch more often, or "
                "give the class a larger max_held and max_held_bytes",
                count=self._held,
                size=self._held_bytes,
            )
        self.process_batches()

    def process_batch(self, key: Hashable, tups: list[Tuple]) -> None:
        self._is_armed = False
        self._held = self._held_bytes = 0
        try:
            with getattr(self.legacy, "_batch_lock", nullcontext()):
                self._call(self.legacy.process_batches)
        finally:
            self.legacy._current_tups = []
            if any(self.legacy._batches.values()):  # Those after one that raised.
                self._arm(tups[0])

    def _arm(self, tup: Tuple) -> None:
        if not self._is_armed:
            self._is_armed = True
            self._output.hold(None, tup)


class TicklessAdapter(BatchingAdapter, TicklessBatchingBolt):
    pass
