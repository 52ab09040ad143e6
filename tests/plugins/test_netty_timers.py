"""The netty transport's retries, deadlines and listening rule, on a fake reactor."""

from socket import SO_SNDBUF, SOL_SOCKET

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import vectors
from support.transports import (
    HOST,
    NETTY,
    FakeReactorTestCase,
    attach,
    elapse,
    numbered,
    refuse,
    secret,
)
from txstorm.config import Settings
from txstorm.errors import ConfigError, ConnectionClosed
from txstorm.interfaces import ConnectionStatus
from txstorm.transport.retry import backoff, storm_wait_range
from txstorm.wire.frames import SaslToken

BIND_HOST = "txstorm.messaging.bind.host"


@given(st.integers(1, 10**6), st.integers(0, 10**6), st.integers(1, 10**9))
def test_backoff_stays_between_the_two_waits(shortest, spread, failures):
    settings = Settings(min_wait_ms=shortest, max_wait_ms=shortest + spread)
    assert backoff(settings, failures, min) >= shortest / 1000
    assert backoff(settings, failures, max) <= (shortest + spread) / 1000


@pytest.mark.parametrize("longest", [1, 1000])
def test_a_shortest_wait_of_zero_is_allowed_and_never_spins(longest):
    settings = Settings.from_conf({NETTY + "min_wait_ms": 0, NETTY + "max_wait_ms": longest})
    assert 0.001 <= backoff(settings, 1, min) <= 0.002


@pytest.mark.parametrize("case", vectors.load("backoff"))
def test_storms_backoff_vectors(case):
    settings = Settings(min_wait_ms=case["min_wait_ms"], max_wait_ms=case["max_wait_ms"])
    for failures, least, most in case["ranges"]:
        assert storm_wait_range(settings, failures) == (least, most)


def test_backoff_follows_storm_but_keeps_its_jitter_and_stops_short_of_the_longest_wait():
    attempts = (1, 7, 8, 10_000)
    assert [backoff(Settings(), each, min) for each in attempts] == [0.102, 0.228, 0.32, 0.697]
    assert [backoff(Settings(), each, max) for each in attempts] == [0.103, 0.355, 0.356, 0.775]


class FakeReactorTests(FakeReactorTestCase):
    def test_refusals_become_a_warning_after_five_seconds(self):
        self.connect()
        for _ in range(20):
            self.refuse()
            assert len(self.logs.warnings) == (self.reactor.seconds() >= 5)
            self.wait()

    def test_a_healthy_link_is_replaced_at_once_and_resets_the_backoff(self):
        self.connect()
        for _ in range(4):
            self.refuse()
            self.wait()
        transport = attach(self.attempt())
        self.reactor.advance(60)
        transport.abortConnection()
        self.refuse()
        assert self.wait() < 0.104
        assert self.logs.warnings == []

    def test_a_server_that_accepts_and_closes_is_backed_off_from(self):
        self.connect()
        for _ in range(20):
            attach(self.attempt()).abortConnection()
            delay = self.wait()
        assert delay > 0.33
        assert len(self.logs.warnings) == 1

    def test_a_short_run_between_two_short_outages_is_silent(self):
        self.connect()
        for _ in range(2):
            started = self.reactor.seconds()
            while self.reactor.seconds() < started + 3:
                self.refuse()
                self.wait()
            attach(self.attempt()).abortConnection()
            self.wait()
        assert self.logs.warnings == []

    def test_giving_up_reports_what_was_unsent(self):
        client = self.connect({NETTY + "max_retries": 2})
        client.send_batch(numbered(3))
        ready = client.when_ready()
        for _ in range(2):
            self.refuse()
            self.wait()
        self.refuse()
        assert client.status is ConnectionStatus.CLOSED
        assert self.failureResultOf(ready, ConnectionClosed).value.unsent == 3
        assert self.assertRaises(ConnectionClosed, client.send, 1, b"").unsent == 3
        assert self.successResultOf(client.close()) == 3
        (warning,) = self.logs.warnings
        assert "gave up with 3 messages unsent" in warning
        assert self.reactor.getDelayedCalls() == []

    def test_closing_between_attempts_leaves_no_timer(self):
        client = self.connect()
        self.refuse()
        assert self.successResultOf(client.close()) == 0
        assert self.reactor.getDelayedCalls() == self.reactor.tcpClients == []

    def test_a_socket_connected_to_itself_is_not_a_link(self):
        client = self.connect()
        attach(self.attempt(), local_port=6700).abortConnection.assert_called_once()
        assert client.status is ConnectionStatus.CONNECTING

    def test_a_server_that_never_answers_is_left_at_the_deadline(self):
        self.connect(secret("1:2"))
        transport = attach(self.attempt())
        elapse(self.reactor, 9)
        transport.abortConnection.assert_not_called()
        elapse(self.reactor, 1)
        transport.abortConnection.assert_called_once()
        (warning,) = self.logs.warnings
        assert "authentication is on here, and may be off there" in warning

    def test_only_two_unanswered_secrets_in_a_row_are_taken_for_a_refusal(self):
        def break_after_the_secret():
            transport = attach(self.attempt())
            transport.protocol.dataReceived(SaslToken(b'nonce="1"').serialize())
            transport.abortConnection()
            self.wait()

        self.connect(secret("1:2"))
        for other_end in refuse, lambda factory: attach(factory).abortConnection():
            break_after_the_secret()
            other_end(self.attempt())
            self.wait()
        break_after_the_secret()
        assert self.logs.warnings == []
        break_after_the_secret()
        (warning,) = self.logs.warnings
        assert "the server refused our secret" in warning

    def test_a_client_that_never_authenticates_is_told_nothing_and_dropped(self):
        self.context(secret("1:2")).bind("test", 6700)
        transport = attach(self.reactor.tcpServers[0][1])
        elapse(self.reactor, 9)
        transport.abortConnection.assert_not_called()
        elapse(self.reactor, 1)
        transport.abortConnection.assert_called_once()
        assert not any(call.args[0] for call in transport.write.call_args_list)
        assert "did not authenticate" in self.logs.warnings[0]

    def test_socket_settings_are_applied(self):
        context = self.context({NETTY + "buffer_size": 12345, NETTY + "socket.backlog": 7})
        context.bind("test", 6700)
        context.connect("test", HOST, 6700)
        ((port, factory, backlog, host),) = self.reactor.tcpServers
        assert (port, backlog, host) == (6700, 7, HOST)
        accepted, dialled = attach(factory), attach(self.attempt())
        for transport in accepted, dialled:
            transport.setTcpNoDelay.assert_called_once_with(True)
        dialled.getHandle().setsockopt.assert_any_call(SOL_SOCKET, SO_SNDBUF, 12345)

    def test_listening_beyond_loopback_needs_a_secret_or_consent(self):
        for host in "0.0.0.0", "::", "192.0.2.1", "worker.example":
            with pytest.raises(ConfigError, match=r"not loopback.*txstorm.messaging.insecure"):
                self.failureResultOf(self.context({BIND_HOST: host}).bind("t", 1)).raiseException()
        assert self.reactor.tcpServers == []
        for conf in (
            {BIND_HOST: "192.0.2.1"} | secret("1:2"),
            {BIND_HOST: "192.0.2.1", "txstorm.messaging.insecure": True},
            {BIND_HOST: "127.0.0.2"},
            {BIND_HOST: "localhost"},
        ):
            self.successResultOf(self.context(conf).bind("test", 6700))
            assert self.reactor.tcpServers.pop()[3] == conf[BIND_HOST]
