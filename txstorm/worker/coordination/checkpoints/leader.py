"""The steps of a checkpoint, as the leader takes them. It does no I/O of its own.

A checkpoint must be a consistent cut: each record that a source has passed must have had all its
effects, and no other record any. So the topology is brought to a stop, which needs no marks among
the tuples, and works with cycles and async bolts. The leader gives an order, and waits for every
worker's answer:

1. PAUSE the sources. A worker answers once it is idle, with a count of the tuples that it has
   queued. This is repeated until no count changes, for all were then idle at once.
2. PAUSE again for each stage that goes by event time, with the new watermarks. Windows close.
3. PACK each task's changes. A thread or a tick can emit even now, which would spoil the cut. If a
   count shows that one has, go back to 1, and then pack the further changes too.
4. WRITE the parts, and resume. That waits for all to have packed, or one worker's next record
   could get into another's part. The leader then commits the manifest that names the parts.
5. COMMIT the sinks' batches, and let the spouts hear of their acks.

A crash before the manifest leaves no trace. After it, the next attempt does step 5.
"""

from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from msgspec.structs import replace

from txstorm.config import KEYS, KIB, MIB
from txstorm.errors import CheckpointError
from txstorm.state.format import Manifest, Part
from txstorm.state.recovery import shapes_of
from txstorm.wire.native.control import Answer, Order, Step, join_progress
from txstorm.worker.monitoring.stats import log
from txstorm.worker.runtime import Runtime

MAX_FAILED_PAUSES = 3
# Changes are written until they outweigh the last full parts. A file weighs this much more than its
# size, so that there are never very many.
FILE_WEIGHT, LEAST_WEIGHT = 16 * KIB, MIB


class _NoQuiet(Exception):
    """The pause has timed out, for the cause that is given."""


class Leader:
    def __init__(
        self,
        runtime: Runtime,
        manifest: Manifest,
        ask: Callable[[Order], Awaitable[list[Answer]]],
        commit: Callable[[Manifest], Awaitable[object]],
    ) -> None:
        self.manifest = manifest
        """The last that was committed."""
        self._runtime = runtime
        self._ask_all, self._commit = ask, commit
        self._serials = count(1)
        self._earlier_counts = manifest.counts
        self._shapes = shapes_of(runtime.layout)
        self._watermarks = manifest.watermarks
        self._failed_pauses = 0
        self._move_watermarks = None
        if timed := [part for part in runtime.layout.user_components if part.is_timed]:
            from txstorm.worker.state.watermarks import Watermarks

            self._move_watermarks = Watermarks(runtime.layout).move
        self._timed_stages = sorted({part.stage for part in timed if part.is_bolt}) or [0]

    async def checkpoint(self, is_last: bool = False, has_ended: bool = False) -> None:
        """Take one, or give it up. It `is_last` before a stop, or once the input `has_ended`."""
        number, is_full = self.manifest.number + 1, self._is_full_due()
        try:
            packed = await self._pause_and_pack(number, is_full, is_last)
        except _NoQuiet as cause:
            await self._give_up(str(cause))
            return
        self._failed_pauses = 0
        written = await self._ask(Step.WRITE, checkpoint=number)
        parts = [Part(*answer.part, is_full) for answer in written if answer.part]
        manifest = replace(
            self.manifest,
            stage="ended" if has_ended else "running",
            parts=parts if is_full else self.manifest.parts + parts,
            shapes=self._shapes,
            watermarks=self._watermarks,
            counts=self._total_counts(packed, has_ended),
            forgetful=[] if has_ended else sorted({n for one in packed for n in one.forgetful}),
        )
        # An idle topology writes nothing, though its watermarks keep up with the wall clock.
        if replace(manifest, watermarks=self.manifest.watermarks) != self.manifest:
            await self._commit_next(manifest, checkpoint=number)
        manifest = self.manifest
        await self._ask(
            Step.COMMIT,
            checkpoint=manifest.checkpoint,
            is_last=is_last,
            size=manifest.size,
            counts=manifest.counts,
        )

    async def reach_last_watermarks(self) -> None:
        """The spouts have finished. Whenever the last pause was, bolts end at the same time."""
        while self._move_watermarks is not None:
            try:
                await self._pause()
            except _NoQuiet as cause:
                await self._give_up(str(cause))
            else:
                await self._ask(Step.RESUME)
                return

    async def finish(self) -> None:
        """The input has ended, and every sink has committed."""
        await self._commit_next(self.manifest, stage="finished")

    async def _commit_next(self, manifest: Manifest, **changes: Any) -> None:
        now = self._runtime.wall_clock()
        manifest = replace(manifest, number=manifest.number + 1, time=now, **changes)
        await self._commit(manifest)
        self.manifest = manifest

    async def _pause(self) -> list[Answer]:
        return await self._advance_event_time(await self._wait_for_quiet())

    async def _pause_and_pack(self, number: int, is_full: bool, is_last: bool) -> list[Answer]:
        quiet = await self._pause()
        began = self._runtime.now()
        while True:
            packed = await self._ask(Step.PACK, checkpoint=number, is_full=is_full, is_last=is_last)
            if _activity(packed) == _activity(quiet):
                return packed
            self._check_time(began)
            quiet, is_full = await self._wait_for_quiet(), False

    async def _wait_for_quiet(self, **order: Any) -> list[Answer]:
        earlier = await self._ask_for_quiet(**order)
        began = self._runtime.now()  # Each worker has timed the first round for itself.
        while True:
            answers = await self._ask_for_quiet(**order)
            if _activity(answers) == _activity(earlier):
                return answers
            self._check_time(began)
            earlier = answers

    async def _ask_for_quiet(self, **order: Any) -> list[Answer]:
        answers = await self._ask(Step.PAUSE, **order)
        if obstacle := next((one.obstacle for one in answers if one.obstacle), None):
            raise _NoQuiet(obstacle)
        return answers

    def _check_time(self, began: float) -> None:
        if self._runtime.now() >= began + self._runtime.layout.settings.checkpoint_timeout:
            raise _NoQuiet("tuples keep coming, from a cycle, a tick or a component's thread")

    async def _advance_event_time(self, quiet: list[Answer]) -> list[Answer]:
        """A stage's results must have arrived before the next stage takes them to be complete."""
        if self._move_watermarks is None:
            return quiet
        progress = join_progress(answer.watermarks for answer in quiet)
        moved = self._move_watermarks(self._watermarks, progress, self._runtime.now())
        if moved != self._watermarks or self._failed_pauses:  # That may have left out a stage.
            self._watermarks = moved
            for stage in self._timed_stages:
                quiet = await self._wait_for_quiet(stages=stage + 1, watermarks=moved)
        return quiet

    async def _give_up(self, cause: str) -> None:
        self._failed_pauses += 1
        timeout = self._runtime.layout.settings.checkpoint_timeout
        text = f"the topology did not go quiet in {timeout:g} s ({KEYS['checkpoint_timeout']})"
        if self._failed_pauses == MAX_FAILED_PAUSES:
            raise CheckpointError(f"{MAX_FAILED_PAUSES} times in a row, {text}: {cause}")
        log.warn("Giving up a checkpoint, since {text}: {cause}", text=text, cause=cause)
        await self._ask(Step.RESUME)

    def _is_full_due(self) -> bool:
        """Also after a migration, so that no part with values of the older shape is left."""
        parts = self.manifest.parts
        full = sum(part.size for part in parts if part.is_full)
        changes = sum(part.size + FILE_WEIGHT for part in parts if not part.is_full)
        return changes > max(full, LEAST_WEIGHT) or self._shapes != self.manifest.shapes

    def _total_counts(self, answers: list[Answer], has_ended: bool) -> dict[str, int]:
        total = Counter(self._earlier_counts)
        for answer in answers:
            total += Counter(answer.counts)
        if not has_ended:
            del total["unreplayed"]  # Their spout may yet replay them.
        return dict(total)

    async def _ask(self, step: Step, **order: Any) -> list[Answer]:
        return await self._ask_all(Order(next(self._serials), step, **order))


def _activity(answers: list[Answer]) -> list[int]:
    return [answer.activity for answer in answers]
