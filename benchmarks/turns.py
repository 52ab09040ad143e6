"""Contenders take turns, round by round, so that a machine's drift falls on all alike."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial

#: Entering it starts a contender and warms it up. That gives a function which measures one round.
Contender = Callable[[], AbstractContextManager[Callable[[], float]]]
Samples = dict[str, list[float]]


def afresh(measure: Callable[..., float], *arguments: object) -> Contender:
    """A contender that keeps nothing running between its rounds."""
    return lambda: nullcontext(partial(measure, *arguments))


def take_turns(contenders: Mapping[str, Contender], rounds: int) -> Samples:
    samples: Samples = {name: [] for name in contenders}
    with ExitStack() as stack:
        ready = {name: stack.enter_context(start()) for name, start in contenders.items()}
        for _ in range(rounds):
            for name, measure in ready.items():
                samples[name].append(measure())
    return samples
