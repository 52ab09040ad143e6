"""Every row of the table: its contenders, and what txstorm must reach."""

import asyncio
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import awaiting
import checkpoints
import copied
import link
import pystorm_alone
import storm_settings as best
import through_kafka
import unacked
import values
import windowed
from corpus import make_events
from gauges import (
    RATE,
    events_a_second,
    idle_percent,
    nanoseconds_a_word,
    resident_megabytes,
    seconds_to_first_tuple,
    warmed,
    words_per_cpu_second,
    worst_percentile_ms,
)
from launch_storm import java, mixed, streamparse, submitted_txstorm
from launch_txstorm import PLAIN_PYTHON, txstorm
from report import OURS, Target, Terms
from turns import Contender, Samples, afresh, take_turns

PLAIN = "txstorm, plain Python"
SUBMITTED = "txstorm on Storm"
EXAMPLE = "txstorm, the example unchanged"
JAVA = "Java on Storm"
MIXED = "Python and Java on Storm"
STREAMPARSE = "streamparse on Storm"
WIDEST = "10 times the tasks and workers"


@dataclass(frozen=True)
class Row:
    terms: Terms
    contenders: Mapping[str, Contender]
    rounds: int = 5
    #: Contenders that take part only if `--only` names them.
    on_request: Mapping[str, Contender] = field(default_factory=dict)

    def measure(self, rounds: int, only: Collection[str]) -> Samples:
        return take_turns(self._chosen(only), rounds)

    def needs_cluster(self, only: Collection[str]) -> bool:
        return any("on Storm" in name for name in self._chosen(only))

    def _chosen(self, only: Collection[str]) -> dict[str, Contender]:
        everyone = {**self.contenders, **self.on_request}
        return {name: one for name, one in everyone.items() if name in (only or self.contenders)}


@dataclass(frozen=True)
class LinkRow:
    """The link has a contest of its own, in which every peer takes part."""

    terms: Terms
    contest: Callable[[int, link.Pythons], Samples]
    rounds: int = 5

    def measure(self, rounds: int, only: Collection[str]) -> Samples:
        plain = {PLAIN: PLAIN_PYTHON} if PLAIN in only or not only else {}
        return self.contest(rounds, {OURS: sys.executable, **plain})

    def needs_cluster(self, only: Collection[str]) -> bool:
        return False


def _counting(launcher, words: int = 1_000_000, warm_ups: int = 1) -> Contender:
    return warmed(launcher, words_per_cpu_second(words), warm_ups)


def _wide(workers: int):
    return txstorm({"topology.workers": workers}, "on_txstorm.py:Wide", tallies=20)


def _cost(launcher) -> Contender:
    return warmed(launcher, nanoseconds_a_word)


def _batching(topology: str) -> Contender:
    launcher = txstorm({"topology.workers": 1}, f"in_batches.py:{topology}", tallies=1)
    return _counting(launcher, 300_000)


def _events(workers: int) -> Contender:
    launcher = txstorm({"topology.workers": workers}, "events.py")
    return warmed(launcher, events_a_second, make=make_events)


def _throughput(job: str, workers: int) -> Row:
    title = f"With 1 s checkpoints on {workers} workers: keys a second"
    return Row(
        Terms(title, {"With none": Target(0.9)}),
        {
            OURS: afresh(checkpoints.figure, job, workers, {"seconds": 3}),
            "With none": afresh(
                checkpoints.figure, job, workers, {"seconds": 3, **checkpoints.NEVER}
            ),
        },
        rounds=3,
    )


def _a_fifth_of_java(title: str) -> Terms:
    return Terms(title, {JAVA: Target(0.2, 0.1)}, less_is_better=True, also_ours={SUBMITTED: JAVA})


_SCORES = "benchmarks/contenders/scores.py"
_DURABLE = "examples/durable_wordcount.py", "-otopology.max.task.parallelism=1"
_NOT_WAITING = "benchmarks/contenders/not_waiting.py"
_PACE = {"rate": RATE}
_WINDOW_PEERS = {
    "Pathway": afresh(windowed.pathway, "windowby"),
    "Pathway with `groupby`": afresh(windowed.pathway, "groupby"),
    "Quix Streams": afresh(windowed.quix),
}

ROWS = {
    "small": LinkRow(
        Terms("Link: 100-byte messages a second", {"Storm": Target(1.2, 2), "pyzmq": Target(5)}),
        link.measure_small,
    ),
    "large": LinkRow(
        Terms("Link: 10 kB messages a second", {"bare socket": Target(0.75, 0.9)}),
        link.measure_large,
    ),
    "kryo": LinkRow(
        Terms("Link: mixed Kryo tuples a second", {"Storm": Target(1, 2, reached=0.7)}),
        link.measure_kryo,
    ),
    "acked": Row(
        Terms(
            "Acked word count: words per CPU-second",
            {
                JAVA: Target(2, 3),
                STREAMPARSE: Target(25, 50),
                "pystorm alone": Target(10),
                MIXED: None,
            },
            also_ours={MIXED: JAVA},
        ),
        {
            OURS: _counting(txstorm()),
            JAVA: _counting(java(best.THROUGHPUT), warm_ups=12),
            STREAMPARSE: _counting(streamparse(best.STREAMPARSE), 40_000, warm_ups=6),
            "pystorm alone": afresh(pystorm_alone.words_per_cpu_second),
            "streamparse on txstorm": _counting(txstorm({}, "on_streamparse.py"), 50_000),
            PLAIN: _counting(txstorm(python=PLAIN_PYTHON), 50_000),
            MIXED: _counting(mixed(best.MIXED), 200_000, warm_ups=3),
        },
    ),
    "unacked": Row(
        Terms(
            "Word count with no acks: words per CPU-second",
            {"Bytewax": Target(1, 1.5)},
        ),
        {
            OURS: afresh(unacked.txstorm, unacked.words, "benchmarks/contenders/each_word.py"),
            EXAMPLE: afresh(unacked.txstorm, unacked.words, "examples/wordcount.py"),
            "Bytewax": afresh(unacked.bytewax, unacked.words, "each_word"),
        },
    ),
    "lists": Row(
        Terms(
            "The same, a list at a time: words per CPU-second",
            {"Bytewax": Target(1.3, 2)},
        ),
        {
            OURS: afresh(unacked.txstorm, unacked.words, "examples/wordcount_lists.py"),
            "Bytewax": afresh(unacked.bytewax, unacked.words, "each_word"),
            "Bytewax with `Counter`": afresh(unacked.bytewax, unacked.words, "each_batch"),
        },
    ),
    "numpy": Row(
        Terms("A numpy function on each list: numbers per CPU-second", {"Bytewax": Target(0.45)}),
        {
            OURS: afresh(unacked.txstorm, unacked.readings, f"{_SCORES}:Lists"),
            "One by one, with `math`": afresh(
                unacked.txstorm, unacked.readings, f"{_SCORES}:Singly"
            ),
            "Bytewax": afresh(unacked.bytewax, unacked.readings, "scores"),
        },
        rounds=3,
    ),
    "durable": Row(
        Terms(
            "Word count in lists, with 1 s checkpoints: words per CPU-second",
            {"Bytewax": Target(1.5, 2)},
        ),
        {
            OURS: afresh(unacked.txstorm, unacked.words, *_DURABLE),
            "Bytewax": afresh(unacked.bytewax, unacked.words, "each_word", "--recovery"),
        },
    ),
    "windows": Row(
        Terms(
            "Sums by user and minute, with 1 s checkpoints: events per CPU-second",
            dict.fromkeys(["Bytewax", *_WINDOW_PEERS], Target(2.5)),
        ),
        {OURS: afresh(windowed.txstorm), "Bytewax": afresh(windowed.bytewax)},
        rounds=2,
        on_request=_WINDOW_PEERS,
    ),
    "connectors": Row(
        Terms("From a file to a sink, with 1 s checkpoints: rows per CPU-second"),
        {
            "Lines": afresh(copied.to_files, "Lines", copied.JSON, 2000),
            "JSON lines": afresh(copied.to_files, "Json", copied.JSON, 2000),
            "CSV": afresh(copied.to_files, "Csv", copied.CSV, 500),
            "JSON lines into SQLite": afresh(copied.to_sqlite, 300),
        },
        rounds=1,
    ),
    "kafka": Row(
        Terms(
            "Between Kafka and a file: rows per CPU-second",
            also_ours={"KafkaSource": "a bare consumer", "KafkaSink": "a bare producer"},
        ),
        {
            "KafkaSource": through_kafka.txstorm("Read"),
            "a bare consumer": through_kafka.alone("Read"),
            "KafkaSink": through_kafka.txstorm("Write"),
            "a bare producer": through_kafka.alone("Write"),
        },
        rounds=1,
    ),
    "checkpoints-2": _throughput("Two", workers=2),
    "checkpoints-8": _throughput("Eight", workers=8),
    "pause": Row(
        Terms("The sources' pause for a checkpoint: ms", less_is_better=True),
        {
            "2 busy workers": afresh(checkpoints.pause_ms, "Two", 2, 3),
            "8 busy workers": afresh(checkpoints.pause_ms, "Eight", 8, 3),
            "Behind a 50 ms bolt": afresh(checkpoints.pause_ms, "BehindSlow", 2, 4),
            "Behind 1 s async calls": afresh(checkpoints.pause_ms, "BehindAwaiting", 2, 6),
        },
        rounds=1,
    ),
    "touched": Row(
        Terms(
            "A checkpoint of 1,000 touched keys: CPU ms",
            {"Among a million": Target(1.25, 1)},
            less_is_better=True,
            against="Among 100,000",
        ),
        {
            "Among 100,000": afresh(checkpoints.figure, "Touched", 1, {"keys": 10**5}),
            "Among a million": afresh(checkpoints.figure, "Touched", 1, {"keys": 10**6}),
        },
        rounds=1,
    ),
    "recovery": Row(
        Terms(
            "From a kill to flowing again, with a million keys: seconds",
            {OURS: Target(5)},
            less_is_better=True,
        ),
        {OURS: afresh(checkpoints.figure, "Killed", 2, {"keys": 10**6})},
        rounds=3,
    ),
    "values": values.row(
        "within a worker", 1, {"dict of 10": Target(2.5), "datetime": Target(1.5)}
    ),
    "values-across": values.row(
        "across two workers", 2, {"dict of 10": Target(2.5, reached=3.6), "datetime": Target(1.5)}
    ),
    "groupings": values.groupings_row(),
    "latency": Row(
        Terms(
            "Complete latency, 99th percentile: ms",
            {JAVA: Target(0.6, 0.3)},
            less_is_better=True,
        ),
        {
            OURS: warmed(txstorm(_PACE, "on_txstorm.py:Paced"), worst_percentile_ms, warm_ups=3),
            JAVA: warmed(
                java(best.LATENCY | _PACE, "PacedLines"), worst_percentile_ms, warm_ups=14
            ),
        },
        rounds=9,
    ),
    "memory": Row(
        _a_fifth_of_java("Memory of a worker: MB"),
        {
            OURS: warmed(txstorm(), resident_megabytes, warm_ups=8),
            JAVA: warmed(java(best.THROUGHPUT), resident_megabytes, warm_ups=8),
            f"{JAVA}, smallest": warmed(java(best.SMALLEST), resident_megabytes, warm_ups=0),
            SUBMITTED: warmed(submitted_txstorm(), resident_megabytes, warm_ups=8),
        },
        rounds=3,
    ),
    "start": Row(
        _a_fifth_of_java("Time to first tuple: seconds"),
        {
            OURS: afresh(seconds_to_first_tuple, txstorm()),
            JAVA: afresh(seconds_to_first_tuple, java(best.QUICK_START)),
            SUBMITTED: afresh(seconds_to_first_tuple, submitted_txstorm()),
        },
        rounds=7,
    ),
    "idle": Row(
        Terms("An idle worker: % of a core", {OURS: Target(1)}, less_is_better=True),
        {OURS: warmed(txstorm(), idle_percent, warm_ups=2)},
        rounds=3,
    ),
    "scale": Row(
        Terms(
            "Acked word count at scale: CPU nanoseconds a word",
            {WIDEST: Target(2.5, 1.5, reached=4)},
            less_is_better=True,
            against=OURS,
        ),
        {
            OURS: _cost(txstorm()),
            "10 times the tasks": _cost(_wide(workers=2)),
            WIDEST: _cost(_wide(workers=20)),
            "3,000 pending": _cost(txstorm({"topology.max.spout.pending": 3000})),
            "30,000 pending": _cost(txstorm({"topology.max.spout.pending": 30_000})),
        },
        rounds=3,
    ),
    "transports": Row(
        Terms(
            "Acked word count on each transport: CPU nanoseconds a word",
            less_is_better=True,
            against="netty with SASL",
        ),
        {
            "netty with SASL": _cost(txstorm()),
            "netty with TLS": _cost(txstorm(tls=True)),
            "zeromq": _cost(txstorm({"storm.messaging.transport": "zeromq"})),
        },
        rounds=3,
    ),
    "events": Row(
        Terms(
            "A job of dicts: events a second",
            {"two workers": Target(1.5, 1.9)},
            against="one worker",
        ),
        {"one worker": _events(workers=1), "two workers": _events(workers=2)},
        rounds=9,
    ),
    "batching": Row(
        Terms("Acked word count in batches: words per CPU-second", against="A plain bolt"),
        {
            "A plain bolt": _batching("Plain"),
            "BatchingBolt": _batching("Ticks"),
            "TicklessBatchingBolt": _batching("Tickless"),
        },
        rounds=3,
    ),
    "not-waiting": Row(
        Terms(
            "An async bolt that does not wait: tuples per CPU-second", {"A plain bolt": Target(0.5)}
        ),
        {
            OURS: afresh(unacked.txstorm, unacked.readings, f"{_NOT_WAITING}:Async"),
            "A plain bolt": afresh(unacked.txstorm, unacked.readings, f"{_NOT_WAITING}:Plain"),
        },
        rounds=2,
    ),
    "awaiting": Row(
        # asyncio alone can make at most 20,000, so this floor is about 5,000.
        Terms("One task that awaits 100 ms: tuples a second", {"asyncio alone": Target(0.27)}),
        {
            OURS: afresh(awaiting.time_txstorm),
            "asyncio alone": afresh(lambda: asyncio.run(awaiting.time_asyncio())),
        },
        rounds=3,
    ),
}
