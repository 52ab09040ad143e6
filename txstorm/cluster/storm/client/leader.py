"""Following the leadership from one Nimbus to the next.

A leader may die at any point of a command. The others go on naming it until its ZooKeeper session
expires, by default after 20 s, and only then does one take over. So each step asks who leads, and
is tried again if that Nimbus fails it. A step that changes the cluster may have taken effect though
its answer was lost, so its caller says how to tell.

A new leader denies that any topology is alive until it has loaded them, and steps down again if it
lacks their files. So for a while after an outage, a refusal is not final either.
"""

import json
import time
from collections.abc import Callable, Mapping
from math import inf
from typing import Any, TypeVar
from uuid import uuid4

from txstorm.cluster.storm.client.nimbus import CallFailed, Nimbus, Refused, Seed, Unavailable
from txstorm.cluster.storm.thrift.transport import OPEN, LoginError, Transport
from txstorm.errors import ClusterError

FAILOVER_TIMEOUT = 90
RETRY_INTERVAL = 1
SETTLING_TIME = 10
SUBMISSION_ID = "topology.submission.id"

_T = TypeVar("_T")


class Leader:
    """Whichever Nimbus leads. `warn` is told once of each outage."""

    def __init__(
        self,
        seeds: list[Seed],
        warn: Callable[[str], None],
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
        transport: Transport = OPEN,
    ) -> None:
        self._seeds = seeds
        self._transport = transport
        self._warn = warn
        self._now = now
        self._sleep = sleep
        self._last: Nimbus | None = None
        self._leads = False
        self._settled_at = -inf

    def call(self, method: str, *arguments: object, timeout: float = FAILOVER_TIMEOUT) -> Any:
        """For a call that does no harm if it is made twice."""
        return self._retry(lambda nimbus: nimbus.call(method, *arguments), timeout)

    def conf(self) -> dict[str, Any]:
        return self._retry(Nimbus.conf)

    def summary_of(self, name: str) -> Any:
        return self._retry(lambda nimbus: nimbus.summary_of(name))

    def change(self, act: Callable[[Nimbus], object], is_done: Callable[[Nimbus], bool]) -> None:
        """`act` is repeated only if `is_done` finds that the failed attempt had no effect."""
        was_tried = False

        def step(nimbus: Nimbus) -> None:
            nonlocal was_tried
            if not (was_tried and is_done(nimbus)):
                was_tried = True
                act(nimbus)

        try:
            self._retry(step)
        except Unavailable as error:
            if not was_tried:
                raise
            raise Unavailable(
                f"{error}\nThe command may have taken effect: see `txstorm list`"
            ) from None

    def submit(
        self,
        name: str,
        upload: Callable[[Nimbus], str],
        conf: Mapping[str, Any],
        structure: Any,
        options: Any,
    ) -> None:
        """`upload` returns the archive's location, which only the Nimbus that got it can use."""
        ours = uuid4().hex  # Someone else may take the name meanwhile.
        text = json.dumps({**conf, SUBMISSION_ID: ours})

        def send(nimbus: Nimbus) -> None:
            nimbus.call("submitTopologyWithOpts", name, upload(nimbus), text, structure, options)

        def is_there(nimbus: Nimbus) -> bool:
            return any(
                json.loads(nimbus.call("getTopologyConf", one.id)).get(SUBMISSION_ID) == ours
                for one in nimbus.call("getClusterInfo").topologies
                if one.name == name
            )

        self.change(send, is_there)

    def _retry(self, step: Callable[[Nimbus], _T], timeout: float = FAILOVER_TIMEOUT) -> _T:
        deadline = last_failure = None
        while True:
            try:
                return step(self._find())
            except (Unavailable, Refused) as error:
                # A Nimbus fails a call alike if it has just lost the lead, or if the call is at
                # fault. In the first case, it is not asked a second time.
                if isinstance(error, CallFailed) and str(error) == last_failure:
                    raise ClusterError(str(error)) from None
                if isinstance(error, Unavailable):
                    self._settled_at = self._now() + SETTLING_TIME
                elif self._now() >= self._settled_at:
                    raise
                self._leads, last_failure = False, str(error)
                if deadline is None:
                    deadline = self._now() + timeout
                    self._warn(f"{error}\nWaiting up to {timeout:.0f} s for a Nimbus to lead")
                if self._now() >= deadline:
                    raise
            self._sleep(RETRY_INTERVAL)

    def _find(self) -> Nimbus:
        # The last leader is asked first, since a seed whose host is down takes long to fail.
        last = [self._last.address] if self._last else []
        try:
            self._last = Nimbus.find(list(dict.fromkeys([*last, *self._seeds])), self._transport)
        except ClusterError as error:
            if not last or isinstance(error, LoginError):  # Wrong seeds are not worth waiting for.
                raise
            raise Unavailable(str(error)) from None
        if not self._leads or [self._last.address] != last:
            self._last.check_leads()
            self._leads = True
        return self._last
