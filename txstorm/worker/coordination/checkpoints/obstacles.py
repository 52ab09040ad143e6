"""Says what, if anything, keeps one worker from being quiet for a checkpoint."""

from txstorm.wording import count
from txstorm.worker.channels.channel import Channel
from txstorm.worker.executors.group import ExecutorGroup
from txstorm.worker.runtime import Runtime


class Obstacles:
    def __init__(self, runtime: Runtime, group: ExecutorGroup) -> None:
        self._component_of = runtime.layout.component_of
        self._group = group

    def activity(self) -> int:
        return sum(channel.added for channel in self._channels())

    def backlog(self) -> int:
        return sum(channel.unfinished() for channel in self._channels())

    def has_no_input(self) -> bool:
        return not any(bolt.queue.backlog() for bolt in self._group.bolts)

    def find(self) -> str | None:
        group = self._group
        for bolt in group.bolts:
            if bolt.is_in_a_call() or bolt.queue.backlog() or bolt.stopping:
                return f"{bolt.name} is still at work"
        for channel in self._channels():
            if channel.unfinished():
                name = self._component_of[channel.task].name
                return f"{name!r} (task {channel.task}) is still at work"
        for bolt in group.bolts:
            if held := sum(task.held() for task in bolt.tasks.values()):
                return (
                    f"{bolt.name} holds {count(held, 'tuple')} unacked: "
                    "ack them in flush_batches, or keep them in a StatefulBolt's state"
                )
        for spout in group.spouts:
            if spout.is_source and not spout.paused:
                return f"{spout.name} is still reading"
        for bolt in group.bolts:
            if not bolt.is_flushed():
                return f"{bolt.name} is still at work"
            if bolt.outliving.is_busy():
                return (
                    f"{bolt.name} has started a thread, task or timer that has not ended: "
                    "start it in initialize if it runs for ever"
                )
        return "a bolt is in a call" if group.is_calling() else None

    def awaits_acks(self) -> bool:
        """This is no obstacle: an ack that comes later is covered by the next checkpoint."""
        return any(
            task.pending and not task.has_replays() and spout.is_listening()
            for spout in self._group.spouts
            for task in spout.tasks.values()
        )

    def _channels(self) -> list[Channel]:
        """Acks do not count: a spout that waits for its input cannot take them."""
        channels = self._group.queues.channels()
        return [channel for channel in channels if self._component_of[channel.task].is_bolt]
