"""What a worker runs on. `txstorm.testing` puts a simulation in its place."""

import gc
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from txstorm.interfaces import IContext
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.transport import TransportFactory
from txstorm.worker import clock
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.threads import ExecutorThread
from txstorm.worker.monitoring.observer import Observer
from txstorm.worker.wakeup import open_wakeup

if TYPE_CHECKING:  # Only a topology that has checkpoints imports these.
    from txstorm.daemon_thread import InThread
    from txstorm.state.stores import Store


class Environment:
    """Real time, real threads, and the transport that the configuration names."""

    def __init__(self, reactor: Any) -> None:
        self.reactor = reactor
        self.now = clock.now
        self.wall_clock: Callable[[], float] = time.time
        self.collect_garbage: Callable[[], object] = gc.collect
        self.observer: Observer | None = None

    def make_context(self, conf: Mapping[str, Any]) -> IContext:
        return TransportFactory.make_context(conf)

    def make_driver(self, component: ComponentLayout) -> Driver:
        if component.is_async:
            from txstorm.worker.executors.on_reactor.driver import ReactorDriver

            return ReactorDriver(self.reactor)
        return ExecutorThread(component.settings)

    def open_wakeup(
        self, callback: Callable[[], object]
    ) -> AbstractContextManager[Callable[[], object]]:
        return open_wakeup(self.reactor, callback)

    def open_store(self, layout: Layout) -> "Store":
        from txstorm.state.checkpoints import open_store

        return open_store(layout.conf)

    def make_in_thread(self) -> "InThread":
        from txstorm.daemon_thread import make_in_thread

        return make_in_thread(self.reactor)
