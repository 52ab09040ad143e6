"""What a transport provides. The docstrings are the contract.

A transport moves task messages one way, from clients to a server, and knows nothing of what they
hold. Every method is called on the reactor's thread, and none may block it. The errors named here
are in `txstorm.errors`.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from enum import Enum, Flag, auto
from typing import Any, NamedTuple

from twisted.internet.defer import Deferred
from zope.interface import Attribute, Interface


class ConnectionStatus(Enum):
    CONNECTING = "connecting"
    READY = "ready"
    CLOSED = "closed"


class ITaskMessage(Interface):
    """A payload addressed to a task."""

    task: int = Attribute("The task that it is for, from -1 to 32767.")
    message: bytes = Attribute("The payload. It may be empty.")

    def serialize() -> bytes:
        """Return the task as a signed big-endian 16-bit number, then the payload."""


class IConnection(Interface):
    """One end of a link: a client from `IContext.connect`, or a server from `IContext.bind`.

    Order: one client's messages for one task arrive in the order sent, each whole and at most
    once. Nothing is promised between clients.

    Loss: a message is lost only if the link breaks after it was written, or if either end closes
    before it is through. What is sent while there is no link waits for the next one.

    Bounds: both ends hold a bounded amount. A server whose messages are not received stops
    reading, so its clients fill up and stop being writable. Nothing is dropped to make room.

    Direction: `send`, `send_batch` and `when_writable` on a server, and `recv` on a client, raise
    `WrongDirection` at once.
    """

    port: int = Attribute("The server's port: the real one, if it was bound to 0.")
    status: ConnectionStatus = Attribute(
        """A client is READY while it has an authenticated link, and CONNECTING while it tries for
        one, again after each loss. A server is READY. Either is CLOSED for good from the call to
        `close`, as is a client that has given up."""
    )

    def when_ready() -> Deferred[None]:
        """Fire once the status is READY: at once, if it is now.

        Fails with `ConnectionClosed` if the connection is closed, or closes first. Cancelling
        affects only this call.
        """

    def send(task: int, message: bytes) -> None:
        """Send one message, as `send_batch` does."""

    def send_batch(messages: Iterable[ITaskMessage]) -> None:
        """Take all of `messages`, or none, and send them without waiting for more.

        A client with any room takes a batch of any length, so its buffer can pass its bound by one
        batch. Raises `BufferFull` if it has no room, `MessageTooLarge` for a payload over
        `txstorm.messaging.max.frame.bytes`, `ValueError` for a task out of range, `TypeError` for
        a payload that is not `bytes`, and `ConnectionClosed` if it is closed. No receiver runs
        inside this call.
        """

    def when_writable() -> Deferred[None]:
        """Fire when the client has room, connected or not.

        If it has room now, that is at once, except that once for each
        `storm.messaging.netty.transfer.batch.size` bytes sent it may wait for the reactor's next
        turn, so that a sending loop starves nothing.

        A send made as it fires does not raise `BufferFull`. Fails with `ConnectionClosed` if the
        connection is closed, or closes first. Cancelling affects only this call.
        """

    def recv(flags: int = 0, client_id: int = 0) -> Deferred[Sequence[ITaskMessage]]:
        """Fire with messages that have arrived for receiver `client_id`, as a read-only sequence.

        With `flags` 0 it waits for at least one. With 1 it fires at once, with an empty sequence
        if there are none. Cancelling a wait loses no message.

        A server has `topology.worker.receiver.thread.count` receivers, numbered from 0, and all
        the messages for one task go to the same one. Other flags or ids raise `ValueError`. Fails
        with `ConnectionClosed` if the server is closed, or closes first.
        """

    def close() -> Deferred[int]:
        """Close, and fire with the number of messages discarded once no socket or timer is left.

        A client with a link first writes what it holds, for at most
        `storm.messaging.netty.flush_timeout_ms`; the count is of what it never wrote. A server
        frees its port; the count is of what was never received. It does not fail, and calling it
        again gives the same count.
        """


class IContext(Interface):
    """Makes the connections of one worker. `storm.messaging.transport` names it."""

    def prepare(conf: Mapping[str, Any]) -> None:
        """Take the configuration, a flat mapping of Storm's keys in which any may be missing.

        Called once, before the other methods. Raises `ConfigError` for a bad value.
        """

    def bind(topology_id: str, port: int) -> Deferred[IConnection]:
        """Listen on `port`, or on a free one if it is 0, and fire with the server.

        A network transport listens only on `txstorm.messaging.bind.host`. Fails with `BindError`
        if it cannot listen, and with `ConfigError` if that address is not loopback while peers are
        not authenticated, unless `txstorm.messaging.insecure` is true. Peers count as authenticated
        only by the settings that `Security` names.
        """

    def connect(topology_id: str, host: str, port: int) -> IConnection:
        """Return a new client at once. The server need not exist yet.

        A network transport dials `host`, and no other. It backs off from a server that keeps
        hanging up: within 20 attempts, the wait between them is 50 ms or more, if
        `storm.messaging.netty.max_wait_ms` allows.

        Raises `ValueError` for a port that no server could have.
        """

    def term() -> Deferred[None]:
        """Close every connection made here, and fire when all are closed. It may be repeated."""


class Security(Flag):
    """What a transport can do to keep strangers out. Combine them with `|`.

    AUTHENTICATION: with `storm.messaging.netty.authentication` on, a server takes messages only
    from clients that have the same `storm.zookeeper.topology.auth.payload`. That secret is never
    sent.

    TLS: with `storm.messaging.netty.tls.enable` on, links are encrypted, and a server takes
    messages only from clients whose certificate its trust store vouches for.

    ISOLATION: it opens no network socket, and no other user of the machine can reach it. So
    `txstorm run` needs no secret for it. It does not stand in for the other two.
    """

    NONE = 0
    AUTHENTICATION = auto()
    TLS = auto()
    ISOLATION = auto()


class IDeclaringContext(Interface):
    """Optional: a context that declares its security and its own keys. Either may be left out."""

    provides: Security = Attribute(
        """The factory refuses settings that ask for more than this. Without it, a context provides
        nothing."""
    )
    options_type: type[Any] | None = Attribute(
        """A subclass of `txstorm.transport.TransportOptions`. The factory refuses any key of this
        transport's under `txstorm.transport.` that it does not declare, and any wrong value."""
    )


class IExpiringContext(Interface):
    """Optional: a context that can tell people when its certificates expire."""

    def certificate_expiries() -> Mapping[str, float]:
        """Return the Unix time for each file of them that is in use. Any thread may call it."""


class IReportingServer(Interface):
    """Optional: a server that can tell its clients how its tasks are coping, as Storm's does.

    A report that the Storm in `txstorm.storm.version` does not know is not sent. Neither call
    buffers without bound for a client that does not read: only the latest report matters.
    """

    def report_backpressure(full: Collection[int], free: Collection[int]) -> None:
        """Tell every client which tasks to hold back from. Between them, name all local tasks.

        Each client that links later is told the latest, as soon as it is authenticated.
        """

    def report_load(loads: Mapping[int, float]) -> None:
        """Tell every linked client how full each task's queue is, from 0 to 1."""


class IReportedClient(Interface):
    """Optional: a client that hears an `IReportingServer`. Sending never looks at the reports.

    No report outlives the link that it came on.
    """

    backpressured: Set[int] = Attribute("The tasks that the sender should hold back from.")
    loads: Mapping[int, float] = Attribute("The latest load of each task that has reported one.")

    def when_reported() -> Deferred[None]:
        """Fire the next time that `backpressured` or `loads` is replaced, by a report or a loss.

        Fails with `ConnectionClosed` if the connection is closed, or closes first.
        """


class LinkFailure(NamedTuple):
    time: float  # By the reactor's clock.
    cause: str


class IExplainingClient(Interface):
    """Optional: a client that can tell people what last went wrong with its link."""

    last_failure: LinkFailure | None = Attribute(
        """The latest loss of a link, or failure to make one. Those from before the first link are
        forgotten once it is up. The cause is shown to anyone who watches, so it holds no secret."""
    )


class IRetryingClient(Interface):
    """Optional: a client that can tell the wait between attempts from an attempt that hangs.

    A worker dials a second client beside one whose attempt hangs. It leaves alone a client that is
    backing off, and so also any that is CONNECTING and does not provide this.
    """

    is_backing_off: bool = Attribute("Whether an attempt has failed, and the next has not begun.")
