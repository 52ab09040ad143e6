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


class StateError(TxStormError, ValueError):
    """A stateful bolt used a key, a value or a time that its state cannot hold."""


class CheckpointError(TxStormError):
    """The run cannot go on from its checkpoint, and another attempt would not help."""


class StoreError(TxStormError):
    """The store of checkpoints cannot be read or written. Another attempt may succeed."""


class ConnectorError(TxStormError):
    """A source or a sink cannot use its system. Another attempt may succeed."""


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
