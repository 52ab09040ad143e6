"""What all tasks share: a component's instance, its routes and its counts."""

import logging
from typing import Any, cast

from twisted.logger import Logger

from txstorm.errors import EmitError
from txstorm.topology.components import Bolt, Spout
from txstorm.topology.context import TopologyContext
from txstorm.topology.specs import DEFAULT_STREAM
from txstorm.topology.streams import OutputStream
from txstorm.topology.tuples import Tuple
from txstorm.worker._ids import thread_id
from txstorm.worker.acking.ack_route import AckRoute
from txstorm.worker.channels.channel import Channel, WorkerStopped
from txstorm.worker.channels.registry import ChannelRegistry
from txstorm.worker.monitoring.observer import Event
from txstorm.worker.monitoring.stats import ComponentStats, describe
from txstorm.worker.monitoring.stream_stats import StreamStats
from txstorm.worker.routing.route import Route
from txstorm.worker.runtime import Runtime

_log = Logger("topology")  # The namespace that components log in, which `txstorm run` shows.


class _TaskLogger(logging.Logger):
    """Cannot be disabled, since any component's `dictConfig` disables every existing logger."""

    disabled = property(lambda self: False, lambda self, value: None)


class Task:
    """Stands between one instance of a component and the worker."""

    def __init__(self, runtime: Runtime, task_id: int, queues: ChannelRegistry) -> None:
        self.component = component = runtime.layout.component_of[task_id]
        self.task_id = task_id
        self.instance: Any = None
        self.state: Any = None
        """Its `TaskState`, if it has a part in checkpoints."""
        self.acked = 0
        self.failed = 0
        self.initial_emits = 0
        """How many tuples the component had emitted when `initialize` returned."""
        self._queues = queues
        self._routes = {
            name: Route(runtime, stream, task_id, queues.executor_of, queues.channel_to)
            for name, stream in component.streams.items()
            if not name.startswith("__")
        }
        self._default_route = self._routes.get(DEFAULT_STREAM)
        self.outbound_channels = {
            channel for route in self._routes.values() for channel in route.channels()
        }
        self._runtime = runtime
        self._now = runtime.now
        self._reactor_waker = runtime.reactor_waker
        self._debug = component.settings.debug or runtime.observer is not None
        self.closed = False
        self._thread = 0
        self._sample_rate = component.settings.sample_rate
        self._sample_credit = 1.0 if self._sample_rate else 0.0
        streams = [*component.inputs, *component.streams.values()]
        self._stream_stats = {
            stream: StreamStats() for stream in streams if not stream.name.startswith("__")
        }

    def make_instance(self) -> Any:
        """Make the component, on the thread that will call it."""
        self._thread = thread_id()
        cls: Any = self.component.component_class
        is_connector = self.component.role in ("source", "sink")
        instance = cls.configured(self.component.conf) if is_connector else cls()
        instance.task_id = self.task_id
        instance.component_name = self.component.name
        instance.logger = logging.getLogger(f"topology.{self.component.name}.{self.task_id}")
        if type(instance.logger) is logging.Logger:
            instance.logger.__class__ = _TaskLogger
        instance._output = task = cast(Any, self)
        if type(instance).emit in (Bolt.emit, Spout.emit):
            instance.emit = task.emit  # Saves a Python call for each tuple.
        if self.state is not None:
            self.state.attach(instance)
        if self._runtime.observer is not None:
            self._runtime.observer.note_instance(self, instance)
        return instance

    def surroundings(self) -> tuple[dict[str, Any], TopologyContext]:
        """The arguments of the component's `initialize`."""
        tasks = {other.name: other.tasks for other in self._runtime.layout.components.values()}
        return dict(self.component.conf), TopologyContext(self.component.name, self.task_id, tasks)

    def use_instance(self, instance: Any) -> None:
        """Adopt the component, once `initialize` has returned."""
        self.instance, self.initial_emits = instance, self.emitted()
        if self.state is not None:
            self.state.start()

    def execute(self, tup: Tuple) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self.closed = True

    def discard_instance(self) -> None:
        """Let the component be finalised, so that any file it left open is flushed."""
        self.instance = None

    def _note_refusal(self, error: EmitError) -> None:
        """Report an emit that failed on another thread, whose pool would swallow the error."""
        if thread_id() != self._thread:
            errors = self._runtime.errors
            errors.report(self.component.name, self.task_id, "a thread", error, None, False)

    def emitted(self) -> int:
        return sum([route.emitted for route in self._routes.values()])

    def channels_of(self, stream: str) -> list[Channel]:
        return self._routes[stream].channels() if stream in self._routes else []

    def stream_stats(self) -> dict[OutputStream, StreamStats]:
        """A copy of the counts so far, for each stream that the task reads or writes."""
        copies = {
            stream: StreamStats.total([counts]) for stream, counts in self._stream_stats.items()
        }
        for route in self._routes.values():
            copies[route.stream].emitted = route.emitted
            copies[route.stream].transferred = route.transferred
        return copies

    def stats(self) -> ComponentStats:
        total, is_spout = StreamStats.total(self._stream_stats.values()), self.component.is_spout
        stats = ComponentStats(
            emitted={name: route.emitted for name, route in self._routes.items()},
            transferred={name: route.transferred for name, route in self._routes.items()},
            acked=self.acked,
            failed=self.failed,
            latency_total=total.ack_seconds if is_spout else total.execute_seconds,
            latency_samples=total.ack_samples if is_spout else total.execute_samples,
        )
        if self.state is not None:
            self.state.add_stats(stats)
        return stats

    def _make_ack_route(self, name: str) -> AckRoute:
        stream = self.component.streams[name]
        targets = [task for part in self._runtime.layout.subscribers(stream) for task in part.tasks]
        channels = {task: self._queues.channel_to(self.component, task) for task in targets}
        return AckRoute(stream, self.task_id, channels)

    def _find_route(self, stream: str | None) -> Route:
        if self.closed:
            if thread_id() != self._thread:
                self._runtime.drops.record(1, "a thread emitted it after its component's end")
                raise WorkerStopped
            raise EmitError(f"{self.component.name!r} emitted in cleanup: do it in end_of_input")
        route = self._default_route if stream is None else self._routes.get(stream)
        if route is None:
            raise EmitError(
                f"{self.component.name!r} emitted on stream {stream or DEFAULT_STREAM!r}, "
                f"but its outputs declare only {list(self._routes)}"
            )
        return route

    def _sample_due(self) -> bool:
        due = self._sample_credit >= 1
        self._sample_credit += self._sample_rate - 1 if due else self._sample_rate
        return due

    def _trace(
        self, event: Event, subject: object, stream: str | None = None, detail: str = ""
    ) -> None:
        if self._runtime.observer is not None:
            self._runtime.observer.note_event(self, event, subject, stream)
        if self.component.settings.debug:
            _log.info(
                "{component!r} task {task}: {event} {subject}",
                component=self.component.name,
                task=self.task_id,
                event=event + detail,
                subject=describe(subject),
            )
