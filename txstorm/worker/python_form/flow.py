"""The two ends of a lane between workers, and the credit that keeps it from overflowing.

Positions and credits count from the start of the lane, so a later message makes up for a lost one.
"""

from collections.abc import Iterator

from txstorm.config import Settings
from txstorm.wire.control import Credit, LaneId, Sender
from txstorm.wire.runs import RUN_OVERHEAD, Run
from txstorm.worker.lanes import UNLIMITED, Lane
from txstorm.worker.queues import Queues
from txstorm.worker.runtime import Runtime

ACK_WINDOW = 2**16  # Acks get room of their own, whatever the settings say.


class Outlet:
    """Packs a lane of the transfer queue into runs, as far as its receiver has room."""

    def __init__(self, lane: Lane, settings: Settings) -> None:
        self.lane = lane
        self._max_run_weight = min(settings.batch_bytes, settings.max_frame_bytes - RUN_OVERHEAD)
        self._sent_bytes = 0
        self._credit: Credit | None = None

    def runs(self, sender: Sender) -> Iterator[bytes]:
        lane, credit = self.lane, self._credit
        while credit and lane.waiting() and lane.taken < credit.tuples:
            if self._sent_bytes >= credit.size:
                break
            yield self._pack(sender, credit.tuples - lane.taken)
            lane.release()

    def position(self, sender: Sender) -> bytes | None:
        """An empty run, if one could open the lane or reveal that its last runs were lost."""
        return self._pack(sender, 0) if self._credit is None or self.unconfirmed else None

    def _pack(self, sender: Sender, max_tuples: int) -> bytes:
        first = self.lane.taken
        records, items = self.lane.export(max_tuples, self._max_run_weight)
        payload = Run(sender, self.lane.in_cycle, first, self._sent_bytes, records, items).pack()
        self._sent_bytes += len(payload) if records else 0
        return payload

    @property
    def unconfirmed(self) -> int:
        return self.lane.taken - self.lane.done

    def grant(self, credit: Credit) -> None:
        self._credit = credit
        self.lane.done = credit.processed

    def revoke(self) -> None:
        self._credit = None

    def restart(self) -> int:
        """Start over with another receiver, and return how many tuples the last never confirmed."""
        unconfirmed = self.unconfirmed
        self.revoke()
        self.lane.done = self.lane.taken
        return unconfirmed


class Inlet:
    """Unpacks one sender's runs into a lane of a receive queue, and grants credit as it empties."""

    def __init__(self, runtime: Runtime, queues: Queues, lane_id: LaneId) -> None:
        task, in_cycle = lane_id
        is_bolt = runtime.layout.component_of[task].is_bolt
        bounds = queues.share(task) if is_bolt else (ACK_WINDOW, UNLIMITED)
        self.lane = lane = queues.open_inbound_lane(task, bounds, in_cycle)
        self._runtime = runtime
        self._sources = queues.sources_of(task)
        self._tuples = self._bytes = 0  # The position that the next run should start from.
        self.in_step = False
        self._granted: Credit | None = None
        lane.on_release = self._ask_to_grant

    def restart(self) -> None:
        """Take the position of the next run on trust, since a new sender starts its own count."""
        self.in_step = False
        self._granted = None

    def accept(self, run: Run, size: int) -> None:
        drops, lane = self._runtime.drops, self.lane
        where = f"from {run.sender.address} to task {lane.task}"
        if self.in_step and run.first_tuple < self._tuples:
            return  # A repeat.
        if self.in_step and run.first_tuple > self._tuples:
            drops.record(run.first_tuple - self._tuples, "lost on a broken connection", where)
        count = run.count
        self.in_step = True
        self._tuples = run.first_tuple + count
        self._bytes = run.first_byte + (size if count else 0)
        if not count:
            return
        if lane.waiting() + count > lane.capacity or lane.weight >= lane.max_weight:
            drops.record(count, "sent without credit", where)
        elif malformed := count - lane.load(run, self._sources, size // count):
            drops.record(malformed, "malformed, or not from a subscribed stream", where)

    def grant(self) -> Credit:
        self._granted = self._credit()
        return self._granted

    def _credit(self) -> Credit:
        lane = self.lane
        return Credit(
            (lane.task, lane.in_cycle),
            processed=self._tuples - (lane.added - lane.done),
            tuples=self._tuples + lane.capacity - (lane.added - lane.taken),
            size=self._bytes + lane.max_weight - lane.weight,
        )

    def owes_credit(self) -> bool:
        """Less than half a window is not worth a message of its own."""
        granted = self._granted  # Read once: the executor's thread asks too.
        if granted is None:
            return self.in_step
        credit = self._credit()
        return (
            2 * (credit.tuples - granted.tuples) >= self.lane.capacity
            or 2 * (credit.size - granted.size) >= self.lane.max_weight
        )

    def _ask_to_grant(self) -> None:
        if self.owes_credit():
            self._runtime.reactor_bell.ring()
