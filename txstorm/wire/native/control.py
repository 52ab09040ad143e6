"""What the workers of an all-Python topology say to each other, in messages to task 0.

Each envelope says how things stand, not what changed, so the next one makes up for a lost one.

To add a message, define a tagged record, add it to `Message`, and raise `WIRE_VERSION`. The
native coordinator can then send it with `peer.tell`, and read it with `peer.latest` or `peer.take`.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import Annotated, NamedTuple

import msgspec

WIRE_VERSION = 4
"""Raise this with any change to segments or envelopes that the release before would misread."""

CONTROL_TASK = 0  # Storm numbers tasks from 1.

ChannelId = tuple[int, bool]
"""The task that a channel leads to, and whether it runs inside a cycle."""
# Bounded so that compiled code can add two of them in 64 bits.
_Number = Annotated[int, msgspec.Meta(gt=-(2**62), lt=2**62)]


class Phase(IntEnum):
    """Where a worker is in its life. `worker/coordination/lifecycle.py` has the transitions."""

    STARTING = 0  # Its bolts are initializing.
    RUNNING = 1
    EXHAUSTED = 2  # Its spouts, if it has any, have finished.
    DRAINING = 3  # It was told to stop, and waits for the topology to go quiet.
    STOPPED = 4
    FINISHED = 5  # The whole topology has processed all its input.


class _Record(msgspec.Struct, array_like=True, frozen=True):
    pass


class Positions(_Record, tag="positions", frozen=True):
    """Opens channels: for each, the number of the first tuple that the sender can still send."""

    channels: list[tuple[ChannelId, _Number]]


class Credit(_Record, frozen=True):
    """How many of a channel's tuples are received and processed, and how many more will fit."""

    channel: ChannelId
    received: _Number
    processed: _Number
    room: _Number  # Negative if the channel has shrunk below what it holds.
    room_bytes: _Number
    capacity: _Number


class Credits(_Record, tag="credits", frozen=True):
    channels: list[Credit]


class WorkerStatus(_Record, tag="state", frozen=True):
    phase: Phase
    congested_cycles: tuple[int, ...] = ()
    acks_backed_up: bool = False  # So many acks wait for an acker that spouts should pause.
    losses: int = 0  # How often it has found that tracked tuples or their acks may be lost.
    restarts: int = 0  # How many workers it knows to have been restarted.
    stalled_on: tuple[int, ...] | None = None  # While it is stalled: its tasks that hold tuples.
    stalls: int = 0  # How often it has found every worker stalled.
    attempt: int = 0  # With checkpoints, the attempt that it has joined.


class Probe(_Record, tag="probe", frozen=True):
    """Asks for a `Report`, and orders `end_of_input` for the first `stages` stages."""

    round: int
    stages: int


class Report(_Record, tag="report", frozen=True):
    round: int
    idle: bool
    activity: int  # Rises whenever a tuple is queued or processed.
    calling: bool = False  # One of its bolts is in a call.


class Begin(_Record, tag="begin", frozen=True):
    """The leader invites one worker to an attempt, whose manifest is in the store."""

    attempt: int
    run_id: str
    incarnation: int  # Of the worker that is meant.
    placement: int  # A hash of which tasks share a worker.


class Step(IntEnum):
    """`worker/coordination/checkpoints/leader.py` says how these follow each other."""

    PAUSE = 0
    PACK = 1
    WRITE = 2
    COMMIT = 3
    RESUME = 4


class Order(_Record, tag="order", frozen=True):
    """The leader's next step of a checkpoint. Each is answered before another is given."""

    serial: int
    step: Step
    checkpoint: int = 0
    is_full: bool = False
    is_last: bool = False
    stages: int = 0  # The components of so many stages are given the watermarks.
    watermarks: dict[str, float] = {}
    size: int = 0
    counts: dict[str, int] = {}


class Progress(NamedTuple):
    """How far event time has come in some partitions of a spout, in seconds."""

    held_at: float  # The least watermark of those that hold it back, or infinity.
    reached: float  # The highest watermark of any. Of finished input, the highest time.
    idle_for: float  # For how long all have been idle, or infinity if all have finished.

    def join(self, other: "Progress") -> "Progress":
        held_at, idle_for = min(self.held_at, other.held_at), min(self.idle_for, other.idle_for)
        return Progress(held_at, max(self.reached, other.reached), idle_for)


def join_progress(each: Iterable[Mapping[str, Progress]]) -> dict[str, Progress]:
    joined: dict[str, Progress] = {}
    for by_spout in each:
        joined |= {name: its.join(joined.get(name, its)) for name, its in by_spout.items()}
    return joined


class Answer(_Record, tag="answer", frozen=True):
    """A worker has carried out an order. With the serial 0, it waits to join an attempt."""

    serial: int
    activity: int = 0  # Rises whenever a tuple is queued.
    obstacle: str | None = None  # What has kept it from going quiet in time.
    watermarks: dict[str, Progress] = {}
    counts: dict[str, int] = {}
    forgetful: list[str] = []
    part: tuple[str, int] | None = None  # The name and the size of the file that it wrote.


class Hurry(_Record, tag="hurry", frozen=True):
    """Each rise of `count` brings the next checkpoint forward."""

    count: int


Message = Positions | Credits | WorkerStatus | Probe | Report | Begin | Order | Answer | Hurry


class Sender(_Record, frozen=True):
    """Heads every segment and control message."""

    address: str
    incarnation: int  # Drawn afresh by each process, for each of its peers.
    fingerprint: int  # Of the topology's layout.


class Receipt(_Record, frozen=True):
    """Acknowledges the other side's last envelope, and so names the process being answered."""

    incarnation: int
    number: _Number
    link: int
    # Segments have been arriving, so their connection works. `wire decode` shows this name.
    getting_runs: bool


class Envelope(_Record, frozen=True):
    sender: Sender
    number: _Number
    link: int  # Which of the sender's connections it went on.
    receipt: Receipt
    wants_receipt: bool
    in_doubt: bool  # Its sender has lost a connection, or has long gone unanswered.
    messages: list[Message]


encode = msgspec.msgpack.Encoder().encode
_DECODER = msgspec.msgpack.Decoder(Envelope)


def decode(payload: bytes) -> Envelope:
    """Raises `msgspec.DecodeError` or `UnicodeDecodeError`."""
    try:
        return _DECODER.decode(payload)
    except RecursionError:  # msgspec passes over surplus items however deep they go.
        raise msgspec.DecodeError("nested too deeply") from None
