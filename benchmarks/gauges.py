"""What is measured of a word count that runs as a `Job`."""

import time
from collections.abc import Callable
from contextlib import contextmanager
from statistics import mean, quantiles

from corpus import Text, WrongResult, make_events, make_text
from job import Job, Launcher, running
from launch_storm import daemons_frozen
from turns import Contender

RATE = 10_000
PACED_SECONDS = 2
IDLE_SECONDS = 2
EVENTS = 100_000


def warmed(
    launcher: Launcher,
    gauge: Callable[[Job], float],
    warm_ups: int = 1,
    make: Callable[[int], Text] = make_text,
) -> Contender:
    """A job that is started once, and whose first rounds do not count."""

    @contextmanager
    def start():
        with running(launcher, make) as job:
            for _ in range(warm_ups):
                gauge(job)
            yield lambda: gauge(job)

    return start


def words_per_cpu_second(words: int) -> Callable[[Job], float]:
    def gauge(job: Job) -> float:
        text = make_text(words)
        return text.counts.total() / job.run_lap(text).cpu_seconds

    return gauge


def nanoseconds_a_word(job: Job) -> float:
    return 1e9 / words_per_cpu_second(1_000_000)(job)


def events_a_second(job: Job) -> float:
    """By the wall clock."""
    return EVENTS / float(job.run_lap(make_events(EVENTS)).note)


def worst_percentile_ms(job: Job) -> float:
    tuples = RATE * PACED_SECONDS
    with daemons_frozen():
        lap = job.run_lap(make_text(tuples, 1, 1))
    latencies = [int(ns) / 1e6 for ns in lap.note.split()]
    if len(latencies) != tuples:
        raise WrongResult(f"{len(latencies)} acks came for {tuples} tuples")
    return quantiles(latencies, n=100)[-1]


def resident_megabytes(job: Job) -> float:
    job.run_lap(make_text(500_000))
    return mean(worker.memory_info().rss for worker in job.workers) / 1e6


def idle_percent(job: Job) -> float:
    """Of the busier worker."""
    with job.awake():
        before = job.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        spent = [now - then for now, then in zip(job.cpu_seconds(), before, strict=True)]
    return 100 * max(spent) / IDLE_SECONDS


def seconds_to_first_tuple(launcher: Launcher) -> float:
    with running(launcher) as job:
        return job.seconds_to_first_tuple()
