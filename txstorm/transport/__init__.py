"""Loads transports, and holds the parts that they share. docs/transports.md is the manual."""

from typing import TYPE_CHECKING

from zope.interface import implementer

from txstorm.interfaces import ITaskMessage
from txstorm.transport.client import BaseClient
from txstorm.transport.context import BaseContext, check_bind_address
from txstorm.transport.factory import TransportFactory
from txstorm.transport.server import BaseServer
from txstorm.wire import frames
from txstorm.wire.frames import MessageBatch

__all__ = [
    "BaseClient",
    "BaseContext",
    "BaseServer",
    "MessageBatch",
    "TaskMessage",
    "TransportFactory",
    "check_bind_address",
]

# Declared here because the interfaces import Twisted, which the codecs must not. mypy keeps
# the declaration only if it sees it on a class statement.
if TYPE_CHECKING:

    @implementer(ITaskMessage)
    class TaskMessage(frames.TaskMessage, frozen=True): ...

else:
    TaskMessage = implementer(ITaskMessage)(frames.TaskMessage)
