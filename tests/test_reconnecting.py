from itertools import pairwise
from unittest.mock import patch

from twisted.internet.defer import Deferred
from twisted.internet.task import Clock
from twisted.trial.unittest import SynchronousTestCase

from support.transports import NETTY, Logs
from txstorm.config import Settings
from txstorm.errors import ConnectionClosed
from txstorm.transport import ReconnectingClient


class Client(ReconnectingClient):
    link = None

    def __init__(self, clock, conf):
        self.attempts = []
        super().__init__(Settings.from_conf(conf), clock, "peer", 6700)

    async def attempt(self):
        self.attempts.append(self.reactor.seconds())
        link, self.link = self.link, None
        if link is None:
            raise OSError("refused")
        self.link_up()
        await link
        self.link_down()
        return "lost"

    def flush(self): ...
    def abort(self): ...


class ReconnectingTests(SynchronousTestCase):
    def setUp(self):
        self.clock, self.logs = Clock(), Logs(self)

    def run_for(self, attempts):
        for _ in range(attempts):
            self.clock.advance(self.clock.calls[0].getTime() - self.clock.seconds())

    def test_waits_follow_storms_curve_and_warnings_are_rare(self):
        client = Client(self.clock, {})
        self.run_for(50)
        waits = [after - before for before, after in pairwise(client.attempts)]
        assert 0.1 < waits[0] < 0.11 < 0.3 < waits[-1] < 0.4
        assert self.logs.warnings == ["No link to peer:6700 for 5 s: refused"]
        assert self.successResultOf(client.close()) == 0
        assert self.clock.calls == []

    def test_short_lived_clients_of_one_address_say_no_more_than_one(self):
        for _ in range(100):
            client = Client(self.clock, {})
            self.clock.advance(0.3)
            client.close()
        assert (len(self.logs.lines()), len(self.logs.warnings)) == (2, 1)

    def test_only_a_link_that_lasted_is_followed_by_an_attempt_at_once(self):
        client = Client(self.clock, {})
        for seconds, at_once in (0.5, 0), (1.5, 1):
            link = client.link = Deferred()
            self.run_for(1)
            before = len(client.attempts)
            self.clock.advance(seconds)
            link.callback(None)
            assert len(client.attempts) == before + at_once

    def test_an_attempt_that_hung_is_followed_by_the_shortest_wait(self):
        client = Client(self.clock, {})
        self.run_for(20)
        answer = Deferred()
        with patch.object(client, "attempt", lambda: answer):
            self.run_for(1)
        assert not client.is_backing_off
        self.clock.advance(10)
        answer.callback("timed out")
        assert client.is_backing_off
        assert self.clock.calls[0].getTime() - self.clock.seconds() < 0.11

    def test_it_gives_up_after_max_retries(self):
        for retries in 0, 2:
            client = Client(self.clock, {NETTY + "max_retries": retries})
            self.run_for(retries)
            assert "refused" in str(self.failureResultOf(client.when_ready(), ConnectionClosed))
            assert (len(client.attempts), self.clock.calls) == (retries + 1, [])
            assert self.successResultOf(client.close()) == 0
