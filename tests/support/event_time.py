"""Events whose pace a test decides, and what a batch computation makes of them."""

from collections import defaultdict
from random import Random

from support.checkpoints import ListReader, ListSink, ListSource
from txstorm import Grouping, Topology, Tumbling, WindowedBolt

BY_USER = Grouping.fields("user")


class PacedReader(ListReader):
    def next_batch(self, limit):
        end = min(self.position + limit, self.source.reach(self.name))
        rows = self.source.data[self.name][self.position : end]
        self.position += len(rows)
        return rows


class Events(ListSource):
    """`reach(partition)` says how many of its rows can be read by now."""

    outputs = ["user", "ts", "amount"]
    time = "ts"
    reach = staticmethod(lambda partition: 2**30)

    def open(self, partition, position):
        return PacedReader(self, partition, position)


class Sums(WindowedBolt):
    outputs = ["user", "start", "end", "total"]
    time = "ts"
    window = Tumbling(60)

    def add(self, total, tup):
        return (total or 0) + tup.values.amount

    def process_window(self, key, window, total):
        self.emit([key, window.start, window.end, total])


def variant(base, **attributes):
    return type(base.__name__, (base,), attributes)


def timed_job(bolt, data, out, late=None, par=1, grouping=BY_USER, **source_options):
    class Job(Topology):
        events = Events.spec(data=data, par=par, **source_options)
        timed = bolt.spec(inputs={events: grouping}, par=par)
        sink = ListSink.spec(inputs=[timed], batches=out)
        if late is not None:
            late_sink = ListSink.spec(inputs=[events["late"]], batches=late)

    return Job


def make_events(seed, partitions=3, each=40, disorder=8, users="abc"):
    """Whole seconds, so that there are ties. Each partition has its own start and rate."""
    random, data = Random(seed), {}
    for number in range(partitions):
        now, step, rows = random.randrange(60), random.choice([1, 4, 9]), []
        for _ in range(random.randint(each // 2, each)):
            now += random.randint(0, step)
            rows.append(
                (random.choice(users), now - random.randint(0, disorder), random.randint(1, 99))
            )
        data[f"p{number}"] = rows
    return data


def paced(rig, seed):
    """A `reach` by which each partition comes at its own rate, after its own delay."""
    began = rig.clock.seconds()

    def reach(partition):
        random = Random(f"{seed} {partition}")
        delay, rate = random.choice([0, 0, 1.5]), random.choice([12, 25, 1000])
        return max(0, int((rig.clock.seconds() - began - delay) * rate))

    return reach


def split_late(data, max_delay):
    """The rows that are on time, and those that are late."""
    on_time, late = [], []
    for rows in data.values():
        for index, row in enumerate(rows):
            highest = max(earlier[1] for earlier in rows[: index + 1])
            (late if row[1] < highest - max_delay else on_time).append(tuple(row))
    return on_time, sorted(late)


def by_user(rows):
    """Each user's times and amounts, in order."""
    grouped = defaultdict(list)
    for user, ts, amount in sorted(rows):
        grouped[user].append((ts, amount))
    return grouped.items()


def sliding_sums(rows, length, every):
    sums = defaultdict(int)
    for user, ts, amount in rows:
        for start in range(ts - length + 1, ts + 1):
            if start % every == 0:
                sums[user, start, start + length] += amount
    return sorted((*window, total) for window, total in sums.items())


def session_sums(rows, gap):
    sessions = []
    for user, events in by_user(rows):
        end = None
        for ts, amount in events:
            if end is None or ts >= end:
                sessions.append([user, ts, None, 0])
            sessions[-1][2] = end = ts + gap
            sessions[-1][3] += amount
    return sorted(map(tuple, sessions))
