"""The rules that cases check, each in the words of its docstring in `txstorm.interfaces`."""

from enum import Enum
from typing import Literal, NamedTuple


class Rule(Enum):
    NO_BLOCKING = "", "Every method is called on the reactor's thread, and none may block it."
    TASKS = "ITaskMessage.task", "The task that it is for, from -1 to 32767."
    EMPTY = "ITaskMessage.message", "The payload. It may be empty."
    SERIALIZE = (
        "ITaskMessage.serialize",
        "Return the task as a signed big-endian 16-bit number, then the payload.",
    )
    ENDS = (
        "IConnection",
        "One end of a link: a client from `IContext.connect`, or a server from `IContext.bind`.",
    )
    ORDER = (
        "IConnection",
        "Order: one client's messages for one task arrive in the order sent, each whole and at "
        "most once.",
    )
    LOSS = (
        "IConnection",
        "Loss: a message is lost only if the link breaks after it was written, or if either end "
        "closes before it is through.",
    )
    WAITS = "IConnection", "What is sent while there is no link waits for the next one."
    BOUNDS = (
        "IConnection",
        "Bounds: both ends hold a bounded amount. A server whose messages are not received stops "
        "reading, so its clients fill up and stop being writable. Nothing is dropped to make room.",
    )
    DIRECTION = (
        "IConnection",
        "Direction: `send`, `send_batch` and `when_writable` on a server, and `recv` on a client, "
        "raise `WrongDirection` at once.",
    )
    PORT = "IConnection.port", "The server's port: the real one, if it was bound to 0."
    STATUS = (
        "IConnection.status",
        "A client is READY while it has an authenticated link, and CONNECTING while it tries for "
        "one, again after each loss. A server is READY.",
    )
    CLOSED = "IConnection.status", "Either is CLOSED for good from the call to `close`"
    READY = "IConnection.when_ready", "Fire once the status is READY: at once, if it is now."
    CANCEL = "IConnection.when_ready", "Cancelling affects only this call."
    ALL_OR_NONE = (
        "IConnection.send_batch",
        "Take all of `messages`, or none, and send them without waiting for more.",
    )
    ANY_LENGTH = "IConnection.send_batch", "A client with any room takes a batch of any length"
    REFUSALS = (
        "IConnection.send_batch",
        "Raises `BufferFull` if it has no room, `MessageTooLarge` for a payload over "
        "`txstorm.messaging.max.frame.bytes`, `ValueError` for a task out of range, `TypeError` "
        "for a payload that is not `bytes`, and `ConnectionClosed` if it is closed.",
    )
    NO_REENTRY = "IConnection.send_batch", "No receiver runs inside this call."
    WRITABLE = (
        "IConnection.when_writable",
        "Fire when the client has room, connected or not. If it has room now, that is at once",
    )
    ROOM = "IConnection.when_writable", "A send made as it fires does not raise `BufferFull`."
    WAITS_FAIL = (
        "IConnection.when_writable",
        "Fails with `ConnectionClosed` if the connection is closed, or closes first.",
    )
    FLAGS = (
        "IConnection.recv",
        "With `flags` 0 it waits for at least one. With 1 it fires at once, with an empty "
        "sequence if there are none.",
    )
    CANCEL_RECV = "IConnection.recv", "Cancelling a wait loses no message."
    RECEIVERS = (
        "IConnection.recv",
        "A server has `topology.worker.receiver.thread.count` receivers, numbered from 0, and all "
        "the messages for one task go to the same one.",
    )
    RECV_ARGUMENTS = "IConnection.recv", "Other flags or ids raise `ValueError`."
    RECV_FAILS = (
        "IConnection.recv",
        "Fails with `ConnectionClosed` if the server is closed, or closes first.",
    )
    NOTHING_LEFT = (
        "IConnection.close",
        "Close, and fire with the number of messages discarded once no socket or timer is left.",
    )
    FLUSH = (
        "IConnection.close",
        "A client with a link first writes what it holds, for at most "
        "`storm.messaging.netty.flush_timeout_ms`; the count is of what it never wrote.",
    )
    SERVER_CLOSE = (
        "IConnection.close",
        "A server frees its port; the count is of what was never received.",
    )
    CLOSE_AGAIN = (
        "IConnection.close",
        "It does not fail, and calling it again gives the same count.",
    )
    PREPARE = (
        "IContext.prepare",
        "Take the configuration, a flat mapping of Storm's keys in which any may be missing.",
    )
    BIND = (
        "IContext.bind",
        "Listen on `port`, or on a free one if it is 0, and fire with the server.",
    )
    BIND_ERROR = "IContext.bind", "Fails with `BindError` if it cannot listen"
    BIND_HOST = (
        "IContext.bind",
        "A network transport listens only on `txstorm.messaging.bind.host`.",
    )
    STRANGERS = (
        "IContext.bind",
        "with `ConfigError` if that address is not loopback while peers are not authenticated, "
        "unless `txstorm.messaging.insecure` is true.",
    )
    CONNECT = "IContext.connect", "Return a new client at once. The server need not exist yet."
    HOST = "IContext.connect", "A network transport dials `host`, and no other."
    BACKOFF = (
        "IContext.connect",
        "It backs off from a server that keeps hanging up: within 20 attempts, the wait between "
        "them is 50 ms or more",
    )
    BAD_PORT = "IContext.connect", "Raises `ValueError` for a port that no server could have."
    TERM = (
        "IContext.term",
        "Close every connection made here, and fire when all are closed. It may be repeated.",
    )
    AUTHENTICATION = (
        "Security",
        "a server takes messages only from clients that have the same "
        "`storm.zookeeper.topology.auth.payload`.",
    )
    SECRET_UNSENT = "Security", "That secret is never sent."
    ENCRYPTION = "Security", "with `storm.messaging.netty.tls.enable` on, links are encrypted"
    CERTIFICATES = (
        "Security",
        "a server takes messages only from clients whose certificate its trust store vouches for.",
    )
    ISOLATION = "Security", "ISOLATION: it opens no network socket"
    CAUSE = (
        "IExplainingClient.last_failure",
        "The cause is shown to anyone who watches, so it holds no secret.",
    )
    BACKING_OFF = (
        "IRetryingClient.is_backing_off",
        "Whether an attempt has failed, and the next has not begun.",
    )
    BACKPRESSURE = (
        "IReportingServer.report_backpressure",
        "Tell every client which tasks to hold back from. Between them, name all local tasks. "
        "Each client that links later is told the latest",
    )
    LOAD = (
        "IReportingServer.report_load",
        "Tell every linked client how full each task's queue is, from 0 to 1.",
    )
    REPORTS_END = "IReportedClient", "No report outlives the link that it came on."
    REPORTED = (
        "IReportedClient.when_reported",
        "Fire the next time that `backpressured` or `loads` is replaced, by a report or a loss. "
        "Fails with `ConnectionClosed` if the connection is closed, or closes first.",
    )

    def __str__(self) -> str:
        where, words = self.value
        return f'{f"txstorm.interfaces.{where}".rstrip(".")}: "{words}"'


class Violation(Exception):
    """What a transport did wrong. With no `rule`, it is the one that the case is about."""

    def __init__(self, seen: str, rule: Rule | None = None) -> None:
        super().__init__(seen)
        self.rule = rule


class NotApplicable(Exception):
    """The case is about something optional, which this transport does not have."""


class CannotRun(Exception):
    """The case applies to this transport, but something that it needs is missing."""


def require(condition: object, seen: str, rule: Rule | None = None) -> None:
    if not condition:
        raise Violation(seen, rule)


class Verdict(NamedTuple):
    status: Literal["ok", "skip", "not run", "FAIL"]
    reason: str = ""
    detail: str = ""

    @classmethod
    def failure(cls, seen: str, rule: Rule, detail: str = "") -> "Verdict":
        return cls("FAIL", f"{_one_line(seen)}. That breaks {rule}", detail)

    @classmethod
    def not_run(cls, cause: str) -> "Verdict":
        return cls("not run", _one_line(cause))


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
