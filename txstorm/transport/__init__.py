"""Loads transports, and holds the parts that they share.

docs/reference/transports.md is the manual.
"""

from typing import TYPE_CHECKING

from zope.interface import implementer

from txstorm.interfaces import ITaskMessage
from txstorm.transport.addresses import is_loopback
from txstorm.transport.client import BaseClient
from txstorm.transport.context import BaseContext, check_bind_address
from txstorm.transport.factory import TransportFactory
from txstorm.transport.options import TransportOptions
from txstorm.transport.reconnecting import ReconnectingClient
from txstorm.transport.server import BaseServer
from txstorm.transport.stream import StreamClient, StreamServer
from txstorm.wire import frames
from txstorm.wire.frames import MessageBatch

__all__ = [
    "BaseClient",
    "BaseContext",
    "BaseServer",
    "MessageBatch",
    "ReconnectingClient",
    "StreamClient",
    "StreamServer",
    "TaskMessage",
    "TransportFactory",
    "TransportOptions",
    "check_bind_address",
    "is_loopback",
]

# Declared here because the interfaces import Twisted, which the codecs must not. mypy keeps
# the declaration only if it sees it on a class statement.
if TYPE_CHECKING:

    @implementer(ITaskMessage)
    class TaskMessage(frames.TaskMessage, frozen=True): ...

else:
    TaskMessage = implementer(ITaskMessage)(frames.TaskMessage)
