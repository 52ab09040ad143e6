"""Where one task's tuples on one stream of the acking protocol go."""

from txstorm.topology.hashing import as_int32, fold, long_hash
from txstorm.topology.streams import OutputStream
from txstorm.worker.channels.channel import Channel

_NBYTES = 32
_BEHIND = 16_384  # Acks in a channel. Far fewer than it may hold.


class AckRoute:
    """Each tuple is a root and one number: an XOR on its way to an acker, a time on its way back.

    The third field of Storm's `__ack_init`, the spout's task, is simply the tuple's source.
    """

    def __init__(self, stream: OutputStream, task: int, channels: dict[int, Channel]) -> None:
        self._stream = stream
        self._task = task
        self._channels = channels
        self._channels_in_order = [channels[target] for target in sorted(channels)]

    def to_acker(self, root: int, number: int) -> None:
        self._send(self.channel_for(root), root, number)

    def offer(self, root: int, number: int) -> bool:
        """As `to_acker`, unless the acker is behind. Say whether it was sent."""
        channel = self.channel_for(root)
        if channel.added - channel.taken >= _BEHIND:
            return False
        self._send(channel, root, number)
        return True

    def channel_for(self, root: int) -> Channel:
        """Pick the acker as a fields grouping on the root does."""
        return self.channel_at(as_int32(fold(1, long_hash(root))))

    def channel_at(self, index: int) -> Channel:
        return self._channels_in_order[index % len(self._channels_in_order)]

    def to_spout(self, task: int, root: int, number: int) -> None:
        self._send(self._channels[task], root, number)

    def _send(self, channel: Channel, root: int, number: int) -> None:
        channel.put_values(self._stream, self._task, (), _NBYTES, root, number, None, None)
