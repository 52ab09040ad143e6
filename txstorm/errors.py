"""The errors that txstorm raises at its users."""


class TxStormError(Exception):
    """The base of all of them."""


class ConfigError(TxStormError, ValueError):
    """A setting, an option or a file that holds settings is wrong."""


class TopologyError(TxStormError, ValueError):
    """A topology is declared wrongly, or will not load."""


class AssignmentError(TxStormError, ValueError):
    """An assignment is unreadable, or does not fit its topology."""


class ClusterError(TxStormError):
    """A Storm cluster cannot be reached or started, or cannot do what was asked."""


class EmitError(TxStormError, ValueError):
    """A component emitted something that cannot be sent. Nothing was sent."""


class CycleOverflow(TxStormError):
    """A cycle makes tuples faster than it ends them, and its buffers are full."""


class TransportError(TxStormError):
    """The base of the errors in a transport's contract."""


class BindError(TransportError):
    """A server cannot listen."""


class WrongDirection(TransportError):
    """A server was asked to send, or a client to receive."""


class BufferFull(TransportError):
    """A client has no room. Wait for `when_writable` and send again."""


class MessageTooLarge(TransportError, ValueError):
    """A payload is longer than `txstorm.messaging.max.frame.bytes`."""


class ConnectionClosed(TransportError):
    """The connection was closed, or gave up. `unsent` counts the messages it never wrote."""

    def __init__(self, reason: str, unsent: int = 0) -> None:
        super().__init__(reason)
        self.unsent = unsent
