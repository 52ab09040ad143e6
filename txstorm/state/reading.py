"""Reads a checkpoint from outside its run, which may be going on. It needs no user's class."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from txstorm.errors import CheckpointError
from txstorm.mistakes import suggest
from txstorm.state.checkpoints import KEPT, Checkpoints
from txstorm.state.format import Manifest, Section
from txstorm.wire.native.classes import Unlisted
from txstorm.wire.native.packing import Packer, UnpackError

MAX_TRIES = 10

T = TypeVar("T")


class Entry(NamedTuple):
    component: str
    table: str
    key: Any
    value: Any


def read_manifests(checkpoints: Checkpoints) -> list[Manifest]:
    """The last few, in order. Only the last of all must be readable."""
    last, earlier = _read_last(checkpoints, lambda manifest: manifest), []
    for number in range(max(1, last.number - KEPT + 1), last.number):
        with suppress(CheckpointError):
            earlier.append(checkpoints.manifest(number))
    return [*earlier, last]


def read_entries(checkpoints: Checkpoints, component: str | None = None) -> Iterator[Entry]:
    """The last checkpoint's keys, table by table. An instance of a user's class is `Unlisted`."""
    tables: dict[tuple[str, str], list[Section]] = {}

    def read_sections(manifest: Manifest) -> list[Section]:
        if component is not None:
            check_component(manifest, component)
        return [one for one in checkpoints.sections(manifest) if component in (None, one.component)]

    for section in _read_last(checkpoints, read_sections):
        tables.setdefault((section.component, section.table), []).append(section)
    for (name, table), sections in sorted(tables.items()):
        try:
            items = _apply(sections)
        except UnpackError as error:
            raise CheckpointError(f"cannot read the {table} of {name!r}: {error}") from None
        yield from (Entry(name, table, key, value) for key, value in items.values())


def check_component(manifest: Manifest, name: str) -> None:
    if name not in manifest.shapes:
        known = list(manifest.shapes)
        advice = suggest(name, known, f"use one of {known}" if known else "it is empty")
        raise CheckpointError(f"the last checkpoint has no component {name!r}: {advice}")


def _read_last(checkpoints: Checkpoints, read: Callable[[Manifest], T]) -> T:
    """A live run may clear a file away before it is read. A later checkpoint then exists."""
    for _ in range(MAX_TRIES):
        number = checkpoints.last_number()
        try:
            return read(checkpoints.manifest(number))
        except CheckpointError:
            if checkpoints.last_number() == number:
                raise
    raise CheckpointError(
        f"the run in {checkpoints.store.location} replaces its checkpoints faster than they can "
        "be read here: stop it first, or read them from nearer the store"
    )


def _apply(sections: list[Section]) -> dict[Hashable, tuple[Any, Any]]:
    packer = Packer(keep_unlisted=True)
    items: dict[Hashable, tuple[Any, Any]] = {}
    for section in sections:
        keys, values, deleted = section.unpack(packer)
        for key in deleted:
            items.pop(_identity(key), None)
        items.update({_identity(item[0]): item for item in zip(keys, values, strict=True)})
    return items


def _identity(key: Any) -> Any:
    """Equal for equal keys, although an `Unlisted` equals only itself."""
    kind = type(key)
    if kind is Unlisted:
        return key.name, _identity(key.state), Unlisted
    if kind is dict:
        return frozenset(map(_identity, key.items()))
    if kind is set or kind is frozenset:
        return frozenset(map(_identity, key))
    return tuple(map(_identity, key)) if kind is tuple or kind is list else key
