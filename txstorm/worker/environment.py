"""What a worker runs on. `txstorm.testing` puts a simulation in its place."""

from collections.abc import Mapping
from typing import Any

from txstorm.interfaces import IContext
from txstorm.topology.layout import ComponentLayout
from txstorm.transport import TransportFactory
from txstorm.worker import clock
from txstorm.worker.executors.driver import Driver
from txstorm.worker.executors.threads import ExecutorThread
from txstorm.worker.monitoring.observer import Observer


class Environment:
    """Real time, real threads, and the transport that the configuration names."""

    def __init__(self, reactor: Any) -> None:
        self.reactor = reactor
        self.now = clock.now
        self.observer: Observer | None = None

    def make_context(self, conf: Mapping[str, Any]) -> IContext:
        return TransportFactory.make_context(conf)

    def make_driver(self, component: ComponentLayout) -> Driver:
        if component.is_async:
            from txstorm.worker.executors.on_reactor.driver import ReactorDriver

            return ReactorDriver(self.reactor)
        return ExecutorThread(component.settings)
