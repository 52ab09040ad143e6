"""The best that was found for each of Storm's rows.

docs/reference/benchmarks.md says what else was tried.
"""

from txstorm.cluster.storm.client.submission import NO_LOG4J, SMALL_JVM


def _parking(microseconds: int) -> dict[str, object]:
    """By default an idle executor wakes a thousand times before it sleeps."""
    settings: dict[str, object] = {}
    for waiter in "spout", "bolt", "backpressure":
        settings[f"topology.{waiter}.wait.strategy"] = "org.apache.storm.policy.WaitStrategyPark"
        settings[f"topology.{waiter}.wait.park.microsec"] = microseconds
    return settings


_ALWAYS = {
    "topology.eventlogger.executors": 0,
    "topology.stats.sample.rate": 0.001,
    "topology.worker.childopts": "-XX:+UseSerialGC",
}
_QUICK_JIT = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"

THROUGHPUT = {
    **_ALWAYS,
    **_parking(1000),
    "topology.max.spout.pending": 2000,
    "topology.producer.batch.size": 100,
    "topology.transfer.batch.size": 100,
    "topology.transfer.buffer.size": 32768,
    "topology.batch.flush.interval.millis": 5,
    "topology.disable.loadaware.messaging": True,
}
# The Python spout sends no fillers, so a batch of tuples from another worker might wait for ever.
MIXED = {**THROUGHPUT, "topology.producer.batch.size": 1, "topology.acker.executors": 1}
STREAMPARSE = {
    **_ALWAYS,
    **_parking(5000),
    "topology.max.spout.pending": 1000,
    "topology.transfer.buffer.size": 32768,
}
LATENCY = {
    **_ALWAYS,
    **_parking(500),
    "topology.spout.wait.park.microsec": 200,
    "topology.worker.childopts": "-XX:+UseSerialGC -Xmn256m",
}
QUICK_START = {
    **_ALWAYS,
    **_parking(1000),
    "topology.worker.childopts": _QUICK_JIT,
    "topology.worker.logwriter.childopts": [*SMALL_JVM, *NO_LOG4J],  # As txstorm's has.
}
SMALLEST = {**THROUGHPUT, "topology.worker.childopts": f"{_QUICK_JIT} -Xmx48m"}
