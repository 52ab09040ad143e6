"""Discards state while no run is going on. Each change locks the store, and is a commit."""

import secrets
from functools import partial

from msgspec.structs import replace

from txstorm.state.checkpoints import Checkpoints, file_name
from txstorm.state.format import Manifest
from txstorm.state.reading import check_component


def discard_run(checkpoints: Checkpoints, now: float) -> None:
    """Have the next start be as with `--fresh`. The checkpoint may be damaged."""

    def plan(_: Manifest | None, number: int) -> Manifest:
        return Manifest(
            number=number, time=now, launch_id="", run_id="", attempt=number, stage="discarded"
        )

    checkpoints.begin(plan, fresh=True)


def discard_component(checkpoints: Checkpoints, name: str) -> None:
    """The parts are written again without it, or a later component of that name would get them."""
    checkpoints.begin(partial(_without, checkpoints, name), fresh=False)


def _without(checkpoints: Checkpoints, name: str, last: Manifest | None, number: int) -> Manifest:
    assert last is not None
    check_component(last, name)
    parts, token = [], secrets.token_hex(4)
    for part, sections in zip(last.parts, checkpoints.read_parts(last), strict=True):
        kept = [section for section in sections if section.component != name]
        if len(kept) == len(sections):
            parts.append(part)
        elif kept:
            file = file_name(last, number, f"{token}-{len(parts)}.part")
            parts.append(replace(part, name=file, size=checkpoints.write(file, kept)))
    return replace(
        last,
        number=number,
        parts=parts,
        shapes={other: shape for other, shape in last.shapes.items() if other != name},
        watermarks={other: time for other, time in last.watermarks.items() if other != name},
    )
