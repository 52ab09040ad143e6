"""Sends messages that can be told apart, and says exactly how their arrival went wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import cycle
from random import Random

from txstorm.config import KIB, MIB
from txstorm.errors import BufferFull
from txstorm.interfaces import IConnection, ITaskMessage
from txstorm.testing.conformance.bench import Awaited, Bench, at_once
from txstorm.testing.conformance.rules import Rule, Violation, require
from txstorm.transport import TaskMessage

# The contract names no figure. This is far above any kernel's and library's buffers together.
UNBOUNDED_BYTES = 256 * MIB
_FILLER_BYTES = 2 * KIB
_FILLER_BATCH = 32
_NOISE = Random(0).randbytes(64 * KIB)
_BATCH_SIZES = 1, 1, 1, 7, 1, 100, 2, 1000, 1, 1, 30


def numbered(count: int, size: int = 8, start: int = 0, task: int = 1) -> list[TaskMessage]:
    """Payloads of `size` bytes, from 8 up, of which no two are alike."""
    return [
        TaskMessage(task, b"%08d" % number + _NOISE[number % 251 : number % 251 + size - 8])
        for number in range(start, start + count)
    ]


async def send(
    bench: Bench,
    client: IConnection,
    messages: Sequence[TaskMessage],
    batch_sizes: Sequence[int] = _BATCH_SIZES,
) -> None:
    """Send as a careful user would, singly and in batches of many sizes."""
    start = 0
    for size in cycle(batch_sizes):
        if not (batch := messages[start : start + size]):
            return
        start += size
        await bench.wait(client.when_writable(), "when_writable()", Rule.WRITABLE)
        try:
            if size == 1:
                client.send(batch[0].task, batch[0].message)
            else:
                client.send_batch(batch)
        except BufferFull:
            raise Violation("BufferFull came straight after when_writable()", Rule.ROOM) from None


async def fill(
    bench: Bench, client: IConnection, start: int = 0, task: int = 1
) -> list[TaskMessage]:
    """Send, never waiting for room, until the client refuses. Return what it took."""
    sent: list[TaskMessage] = []
    while True:
        _require_bounded(sent, "the client, with no BufferFull,")
        batch = numbered(_FILLER_BATCH, _FILLER_BYTES, start + len(sent), task)
        try:
            client.send_batch(batch)
        except BufferFull:
            return sent
        sent += batch
        if len(sent) * _FILLER_BYTES % (4 * MIB) == 0:
            await bench.turn()  # Or this loop would be taken for a call that blocks.


async def stall(
    bench: Bench, client: IConnection, seconds: float = 0.02, task: int = 1
) -> list[TaskMessage]:
    """Send, while nothing is received, until the client is full for `seconds`. Return all sent."""
    sent: list[TaskMessage] = []

    def offer(_: None) -> None:
        batch = numbered(_FILLER_BATCH * 4, _FILLER_BYTES, len(sent), task)
        client.send_batch(batch)
        sent.extend(batch)

    while True:
        _require_bounded(sent, "with nothing received, the link")
        writable = client.when_writable()
        taken = Awaited(writable.addCallback(offer))
        await bench.turn()
        if not await bench.soon(lambda: taken.fired, seconds):  # noqa: B023
            writable.cancel()
            return sent + await fill(bench, client, len(sent), task)
        taken.value()


def _require_bounded(sent: Sequence[TaskMessage], who: str) -> None:
    require(
        len(sent) * _FILLER_BYTES < UNBOUNDED_BYTES,
        f"{who} took {UNBOUNDED_BYTES // MIB} MiB: it buffers without bound, or drops",
        Rule.BOUNDS,
    )


class Ledger:
    """What should arrive. Order is judged for each task, so clients need tasks of their own."""

    def __init__(self, sent: Iterable[TaskMessage], loss: Rule = Rule.LOSS) -> None:
        self._loss = loss
        self._sent: defaultdict[int, list[bytes]] = defaultdict(list)
        for each in sent:
            self._sent[each.task].append(each.message)
        self._total = self.missing = sum(map(len, self._sent.values()))
        self._arrived: Counter[int] = Counter()
        self.gap = ""
        """The first message that a later one has passed."""

    def awaited(self) -> tuple[str, Rule]:
        if self.gap:
            return f"{self.gap}, which a later one came without", self._loss
        task = next(task for task, sent in self._sent.items() if self._arrived[task] < len(sent))
        name = self._name(task, self._arrived[task])
        return f"{self.missing} of {self._total} messages, from {name}", self._loss

    def enter(self, batch: Sequence[ITaskMessage]) -> None:
        for each in batch:
            task, payload = each.task, each.message
            if type(payload) is not bytes:
                raise Violation(f"a payload arrived as {type(payload).__name__}", Rule.EMPTY)
            sent, position = self._sent.get(task, []), self._arrived[task]
            if position >= len(sent) or sent[position] != payload:
                position = self._locate(task, payload, sent, position)
            self._arrived[task] = position + 1
            self.missing -= 1

    def _locate(self, task: int, payload: bytes, sent: list[bytes], due: int) -> int:
        """Return the place of a message that is early. What it passed may be late, or lost."""
        if payload in sent[due:]:
            self.gap = self.gap or self._name(task, due)
            return sent.index(payload, due)
        if payload not in sent:
            seen = f"task {task} got {len(payload)} bytes that it was not sent: {payload[:16]!r}"
        elif not self.gap:
            seen = f"{self._name(task, sent.index(payload))} arrived twice"
        else:
            seen = f"{self._name(task, sent.index(payload))} arrived after a later one"
        raise Violation(seen, Rule.ORDER)

    def _name(self, task: int, position: int) -> str:
        return f"message {position + 1} for task {task} ({len(self._sent[task][position])} bytes)"


async def receive(
    bench: Bench, server: IConnection, sent: Iterable[TaskMessage], loss: Rule = Rule.LOSS
) -> None:
    """Require `sent` to arrive, and nothing after it."""
    ledger = Ledger(sent, loss)
    while ledger.missing:
        batch = await bench.wait(server.recv(0), *ledger.awaited())
        require(len(batch), "recv(0) fired with no message", Rule.FLAGS)
        ledger.enter(batch)
        if ledger.gap:
            # It has failed. A little longer tells a message that is late from one that is lost.
            await bench.soon(lambda: ledger.enter(at_once(server.recv(1), "recv(1)")), 0.05)
            raise Violation(f"{ledger.gap} did not arrive, though a later one did", loss)
    await bench.pause(0.004)
    ledger.enter(await bench.wait(server.recv(1), "recv(1)", Rule.FLAGS))


async def carry(
    bench: Bench,
    client: IConnection,
    server: IConnection,
    messages: Sequence[TaskMessage],
    loss: Rule = Rule.LOSS,
) -> None:
    await bench.together(receive(bench, server, messages, loss), send(bench, client, messages))
