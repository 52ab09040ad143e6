"""The service that runs a worker. What tunes the whole process is in `process/`."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.logger import Logger

from txstorm.cluster.deployment import Deployment
from txstorm.cluster.files import file_of, lay_out, unused_settings
from txstorm.cluster.local.file_deployment import FileDeployment
from txstorm.cluster.outcome import DOUBTFUL, SUCCESS, Outcome, judge
from txstorm.errors import ConfigError, TxStormError
from txstorm.topology import Topology
from txstorm.topology.specs import check_config
from txstorm.watch.exposure import expose
from txstorm.wire.frames import COMPILED

_log = Logger("txstorm.worker")


class DeploymentService(Service):
    """Runs the worker of a deployment. A worker runs only once, so each start needs a new one."""

    def __init__(self, deploy: Callable[[], Deployment]) -> None:
        self._deploy = deploy
        self._deployment = deploy()  # Now, so that a mistake is raised before anything has started.
        self._has_worker = False  # From the start until the worker has ended, through any drain.
        self._outcome: Outcome | None = None
        self._waiting: list[Deferred[Outcome]] = []

    def startService(self) -> None:
        """Listen, and start the components. Once it has ended, this starts them afresh."""
        if self.running:
            return
        if self._has_worker:
            raise RuntimeError("the worker is still draining: wait for stopService's Deferred")
        if self._outcome is not None:
            self._deployment, self._outcome = self._deploy(), None
        Service.startService(self)
        self._has_worker = True
        Deferred.fromCoroutine(self._run())

    def stopService(self) -> Deferred[None]:
        """Drain. The result fires once the components have cleaned up and the ports are closed."""
        Service.stopService(self)
        if not self._has_worker:
            return succeed(None)
        self._deployment.stop()
        return self.when_finished().addCallback(lambda _: None)

    def when_finished(self) -> Deferred[Outcome]:
        """Fires when the worker has ended: by the end of input, `stopService` or a failure."""
        if self._outcome is not None:
            return succeed(self._outcome)
        waiter: Deferred[Outcome] = Deferred(self._waiting.remove)
        self._waiting.append(waiter)
        return waiter

    async def _run(self) -> None:
        outcome = await self._work()
        self.running, self._has_worker, self._outcome = False, False, outcome
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            waiter.callback(outcome)

    async def _work(self) -> Outcome:
        deployment = self._deployment
        async with AsyncExitStack() as ports:
            try:
                self._announce()
                deployment.start()
                worker = deployment.worker
                if close := expose(worker.reactor, worker, deployment.watch_socket):
                    ports.push_async_callback(close)
                await worker.run()
            except Exception as error:
                if not isinstance(error, TxStormError):
                    _log.failure("The worker cannot go on")
                deployment.worker.fail(str(error))
            outcome = judge(deployment.worker)
            await deployment.conclude()
        return outcome

    def _announce(self) -> None:
        worker = self._deployment.worker
        _log.info(
            "Worker {address} starting, on the {build} build",
            address=worker.address,
            build="compiled" if COMPILED else "plain Python",
        )
        if not self._deployment.is_launched:  # A launcher warns once for all its workers.
            for warning in unused_settings(worker.layout.conf):
                _log.warn("{warning}", warning=warning)


class WorkerService(DeploymentService):
    """An `IService` that runs the executors which the `assignment` file places at `port`.

    `host` is needed only if several workers have that port. `conf` beats `Topology.config`, as `-o`
    does. A mistake in any argument raises a `TxStormError` here. Use it on the reactor's thread.
    """

    def __init__(
        self,
        topology: type[Topology],
        assignment: str | PathLike[str],
        port: int,
        *,
        host: str | None = None,
        conf: Mapping[str, Any] | None = None,
    ) -> None:
        from twisted.internet import reactor

        if not isinstance(port, int):  # As from the environment.
            raise ConfigError(f"port is {port!r}: pass a whole number")
        check_config(conf or {}, "WorkerService")
        # Named for its file, as `twistd storm-worker` names it, so that the two can be peers.
        layout = lay_out(file_of(topology), topology, conf or {}, {})
        path = Path(assignment).absolute()  # twistd may change the working folder.
        super().__init__(lambda: FileDeployment(reactor, layout, path, host, port))

    async def _work(self) -> Outcome:
        from txstorm.service.uncaught import watch_uncaught  # `twistd storm-worker` needs none.

        with watch_uncaught(self._deployment.worker) as doubts:
            outcome = await super()._work()
        if doubts and outcome.status == SUCCESS:
            return Outcome(DOUBTFUL, f"{outcome.text}, but {doubts[0]}: results may hold gaps")
        return outcome
