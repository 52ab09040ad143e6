"""Decides how an attempt begins: as a new run, from the last checkpoint, or not at all.

A launch is one `txstorm run` or `txstorm submit`, with all the restarts of its workers. Its id
tells a user who runs a finished topology again from a worker that is restarted after the finish.
"""

import secrets
from typing import Any

from msgspec.structs import replace

from txstorm.config import KEYS, Settings
from txstorm.errors import CheckpointError
from txstorm.mishaps import IN_DOUBT
from txstorm.state.format import Manifest, Shape
from txstorm.topology.layout import ComponentLayout, Layout
from txstorm.topology.stateful import StatefulBolt
from txstorm.wording import encodable

MAX_EARLIER_LAUNCHES = 8
_BEYOND_MIGRATION = {"window", "join", "time", "input"}  # `migrate` changes only values.


def is_finished(manifest: Manifest, settings: Settings) -> bool:
    """Whether this launch has nothing left to do."""
    return manifest.stage == "finished" and manifest.launch_id == settings.launch_id


def plan_attempt(layout: Layout, now: float, previous: Manifest | None, number: int) -> Manifest:
    """The attempt's first manifest. Raises `CheckpointError` if the code does not fit."""
    settings, shapes = layout.settings, shapes_of(layout)
    earlier = _earlier_launches(previous, settings) if previous else []
    if previous is None or _starts_afresh(previous, settings):
        return Manifest(
            number=number,
            time=now,
            launch_id=settings.launch_id,
            earlier_launches=earlier,
            run_id=secrets.token_hex(8),
            topology=encodable(settings.topology_name),
            attempt=number,
            is_fresh=settings.fresh or (previous is not None and previous.stage == "discarded"),
            shapes=shapes,
            earlier_outcome=_outcome_of(previous) if previous and not settings.fresh else "",
        )
    for name, stored in previous.shapes.items() if previous.checkpoint else ():
        if misfit := _find_misfit(stored, shapes.get(name), layout.components.get(name)):
            raise CheckpointError(
                f"{name!r} does not fit the checkpoint in {settings.state_location}: {misfit}, "
                "or discard the checkpoint with --fresh"
            )
    return replace(
        previous,
        number=number,
        time=now,
        launch_id=settings.launch_id,
        earlier_launches=earlier,
        attempt=number,
        shapes=previous.shapes if previous.checkpoint else shapes,
        forgetful=[],
        doubts=list(dict.fromkeys([*previous.doubts, *_doubts(previous, layout)])),
    )


def shapes_of(layout: Layout) -> dict[str, Shape]:
    shapes = {}
    for part in layout.user_components:
        if part.role and (cls := part.component_class):
            facts = cls.describe(part.conf)
            if part.role == "stateful":
                facts = {"key": str(list(part.key_fields)), **facts}
            if part.is_timed:
                facts = {**facts, **_time_facts(part)}
            shapes[part.name] = Shape(part.role, getattr(cls, "state_version", 1), facts)
    return shapes


def _earlier_launches(previous: Manifest, settings: Settings) -> list[str]:
    """One that was replaced may still restart a worker, which must not discard its successor."""
    if settings.launch_id in previous.earlier_launches:
        raise CheckpointError(
            f"a later launch has taken over {settings.state_location}: stop this one. Two runs "
            f"each need their own {KEYS['state_dir']}, and a {KEYS['launch_id']} is used only once"
        )
    if previous.launch_id in ("", settings.launch_id):
        return previous.earlier_launches
    return [*previous.earlier_launches, previous.launch_id][-MAX_EARLIER_LAUNCHES:]


def _time_facts(part: Any) -> dict[str, str]:
    facts = {"time": str(part.component_class.time)}
    if part.is_bolt and part.component_class._sorts_tuples():  # Its state holds whole tuples.
        inputs = [f"{each.component}[{each.name!r}] {list(each.fields)}" for each in part.inputs]
        facts["input"] = " and ".join(inputs)
    return facts


def _starts_afresh(previous: Manifest, settings: Settings) -> bool:
    is_new_launch = previous.launch_id != settings.launch_id
    is_over = previous.stage == "finished" or not previous.checkpoint
    return previous.stage == "discarded" or (is_new_launch and (settings.fresh or is_over))


def _outcome_of(previous: Manifest) -> str:
    if previous.stage != "finished":
        return previous.earlier_outcome  # That run was refused, or took no checkpoint.
    if doubts := previous.all_doubts:
        return f"finished after {', '.join(doubts)}: {IN_DOUBT}"
    return "finished, and its output is whole"


def _find_misfit(stored: Shape, shape: Shape | None, part: ComponentLayout | None) -> str | None:
    if shape is None or part is None or shape.role != stored.role:
        kind = "stateful bolt" if stored.role == "stateful" else stored.role
        return (
            f"the topology no longer has a {kind} of that name. Put it back, or remove its state "
            "with `txstorm checkpoints --discard --component`"
        )
    if shape.version < stored.version:
        return f"its state_version is {shape.version}, and was {stored.version}. Use the later code"
    facts = stored.facts.keys() | shape.facts.keys()
    if shape.version > stored.version:
        if getattr(part.component_class, "migrate", StatefulBolt.migrate) is StatefulBolt.migrate:
            return f"its state_version has risen from {stored.version}. Write its migrate method"
        facts &= _BEYOND_MIGRATION
    for fact in sorted(facts):
        was, now = stored.facts.get(fact, "not set"), shape.facts.get(fact, "not set")
        if was != now:
            return f"its {fact} is {now}, and was {was}. Change that back"
    return None


def _doubts(previous: Manifest, layout: Layout) -> list[str]:
    spouts = layout.ordinary_spouts
    return [
        *(f"a recovery, in which the ordinary spout {name!r} started afresh" for name in spouts),
        *(f"a recovery, in which {name!r} forgot its input" for name in previous.forgetful),
    ]
