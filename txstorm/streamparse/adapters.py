"""Ordinary spouts and bolts that each hold a streamparse one, and play the JVM's part for it."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pystorm
from twisted.logger import Logger

from txstorm.config import MIB
from txstorm.errors import EmitError
from txstorm.streamparse.handshake import storm_conf
from txstorm.streamparse.pipe import Message, Pipe, through_json
from txstorm.streamparse.tenancy import Tenant
from txstorm.topology import BatchingBolt, Bolt, Spout, TicklessBatchingBolt, TopologyContext, Tuple
from txstorm.topology.components import Component

# What a bolt's task may hold, in batches or unacked. A streamparse bolt expects no limit.
MAX_HELD = 100_000
MAX_HELD_BYTES = 128 * MIB

_LEVELS = logging.DEBUG, logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR

_log = Logger("txstorm.streamparse")  # Storm's UI shows its errors.


class Surroundings(NamedTuple):
    """What the tasks of one component need to know of their project and topology."""

    root: Path
    working_folder: Path | None
    config: dict[str, Any]
    streams: dict[str, Any]


class _Adapter(Component):
    __wrapped__: ClassVar[type[Any]]
    at: ClassVar[Surroundings]

    _expects_timeouts = True  # Code written for Storm may never ack a tuple, to have it replayed.
    legacy: Any = None
    _muted = ""  # A command to ignore.

    def initialize(self, conf: dict[str, Any], context: TopologyContext) -> None:
        if self.at.working_folder:
            os.chdir(self.at.working_folder)
        self._tenant = Tenant(self.at.root, self.logger)
        with self._tenant:
            self._start(storm_conf(conf | self.at.config), deepcopy({**context, **self.at.streams}))

    def _start(self, conf: dict[str, Any], context: dict[str, Any]) -> None:
        legacy = self.legacy = _construct(self._tenant.own_version_of(self.__wrapped__))
        legacy.serializer.send_message = self._obey
        self._send = legacy.serializer.incoming.append
        self._muted = "log"  # It announces a handler that is never added.
        legacy._setup_component(conf | {"pystorm.log.path": None}, context)
        self._muted = ""
        self.logger.setLevel(legacy.logger.level)
        legacy.storm_conf, legacy.logger = conf, self.logger
        if conf.get("pystorm.log.path"):
            self._tenant.log_to_file(conf, self.component_name, self.task_id)
        legacy.initialize(conf, context)

    def cleanup(self) -> None:
        self._tenant.leave()

    def _deliver(self, message: Message) -> None:
        self._send(message)
        self._call(self.legacy._run)

    def _call(self, method: Callable[[], object]) -> None:
        with self._tenant:
            try:
                method()
            except Exception as error:
                self.exit_on_exception = self.legacy.exit_on_exception
                self._muted = "error"  # The worker reports it.
                try:
                    self.legacy._handle_run_exception(error)  # Fails what `auto_fail` says to.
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
                if level >= min(logging.INFO, self.logger.level):
                    self.logger._log(level, message["msg"], ())
            case "error":
                _log.error(
                    "{component!r} (task {task}) reports: {text}",
                    component=self.component_name,
                    task=self.task_id,
                    text=message["msg"].rstrip(),
                )
            case "metrics":
                self.logger.debug("metric %r: %r", message["name"], message["params"])
            case command:
                raise EmitError(f"{self.component_name!r} sent the unknown command {command!r}")

    def _emit(self, values: list[Any], message: Message) -> list[int] | None:
        raise NotImplementedError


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
        self._unsettled_weight = 0

    def process(self, tup: Tuple) -> None:
        tup_id = _Id(tup.id)
        tup_id.tup = self._unsettled[tup_id] = tup
        self._unsettled_weight += tup.weight
        while len(self._unsettled) > MAX_HELD or self._unsettled_weight > MAX_HELD_BYTES:
            try:
                self._unsettled_weight -= self._unsettled.popitem(last=False)[1].weight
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
                self._unsettled_weight -= tup.weight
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
    _held = _held_weight = 0

    def initialize(self, conf: dict[str, Any], context: TopologyContext) -> None:
        super().initialize(conf, context)
        self.ticks_between_batches = self.legacy.ticks_between_batches
        self.secs_between_batches = getattr(self.legacy, "secs_between_batches", 0)
        self.max_held = getattr(self.legacy, "max_held", MAX_HELD)
        self._max_weight = getattr(self.legacy, "max_held_bytes", MAX_HELD_BYTES)

    def process(self, tup: Tuple) -> None:
        if not self.legacy._batches:
            self._held = self._held_weight = 0
        self._held += 1
        self._held_weight += tup.weight
        super().process(tup)
        self._arm(tup)
        if self._held >= self.max_held or self._held_weight >= self._max_weight:
            self._process_early()

    def _process_early(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            self.logger.warning(
                "Processing batches early, at %d tuples of %d bytes: batch more often, or give the "
                "class a larger max_held and max_held_bytes",
                self._held,
                self._held_weight,
            )
        self.process_batches()

    def process_batch(self, key: Hashable, tups: list[Tuple]) -> None:
        self._is_armed = False
        self._held = self._held_weight = 0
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
