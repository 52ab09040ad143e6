"""Loads transports, and holds the parts that they share. docs/transports.md is the manual."""

from zope.interface import classImplements

from txstorm.interfaces import ITaskMessage
from txstorm.transport.client import BaseClient
from txstorm.transport.context import BaseContext, check_bind_address
from txstorm.transport.factory import TransportFactory
from txstorm.transport.server import BaseServer
from txstorm.wire.frames import MessageBatch, TaskMessage

__all__ = [
    "BaseClient",
    "BaseContext",
    "BaseServer",
    "MessageBatch",
    "TaskMessage",
    "TransportFactory",
    "check_bind_address",
]

# Declared here because the interfaces import Twisted, which the codecs must not.
classImplements(TaskMessage, ITaskMessage)
