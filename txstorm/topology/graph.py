"""The order of a topology's components, where cycles are allowed."""

from collections.abc import Callable, Collection, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import TypeVar

T = TypeVar("T")
Group = tuple[str, ...]


def find_cycles(sources: Mapping[str, Collection[str]]) -> dict[str, Group]:
    """For each component that can reach itself, all the members of its cycle."""
    upstream = {name: reachable(name, sources.__getitem__) for name in sources}
    return {
        name: tuple(sorted(other for other in upstream[name] if name in upstream[other]))
        for name in sources
        if name in upstream[name]
    }


def reachable(start: T, next_to: Callable[[T], Iterable[T]]) -> set[T]:
    """All that is one step or more from `start`, and so `start` itself only in a cycle."""
    found: set[T] = set()
    frontier = {start}
    while frontier:
        frontier = {other for member in frontier for other in next_to(member)} - found
        found |= frontier
    return found


def find_stages(
    sources: Mapping[str, Collection[str]], cycles: Mapping[str, Group]
) -> dict[str, int]:
    """Number the components so that each follows its sources. A cycle's members share a number."""
    groups = {name: cycles.get(name, (name,)) for name in sources}
    feeders = {
        group: {groups[source] for member in group for source in sources[member]} - {group}
        for group in groups.values()
    }
    stages: dict[Group, int] = {}
    for group in TopologicalSorter(feeders).static_order():
        stages[group] = max((stages[feeder] + 1 for feeder in feeders[group]), default=0)
    return {name: stages[group] for name, group in groups.items()}
