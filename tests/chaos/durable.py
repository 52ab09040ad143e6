"""Kills, stops and rescales a job that has checkpoints, and judges what its three sinks hold.

See docs/internals/chaos.md.
"""

import json
import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil
import sqlalchemy
from chaos.workers import BIN, HERE

from support.kafka import kafka
from support.postgres import postgres
from txstorm.errors import CheckpointError
from txstorm.state.checkpoints import Checkpoints
from txstorm.state.stores import FolderStore

PATIENCE = 90
ROWS_FOR_EACH_FAULT = 6000
FAULTS = "kill one", "kill all", "stop one", "stop all", "kill the run and rescale"
MOMENTS = "at any time", "in a checkpoint", "in a restore"


class Missed(Exception):
    pass


class Job:
    """`txstorm run`, with its checkpoints watched from outside."""

    def __init__(self, folder, options, random):
        self._folder, self._options, self._random = folder, options, random
        self._checkpoints = Checkpoints(FolderStore(str(folder / "state")))
        self.process = None

    def start(self):
        workers, par = self._random.choice([1, 2, 2, 3]), self._random.choice([1, 2, 3, 5])
        command = [BIN / "txstorm", "run", HERE / "durable_topology.py", f"--workers={workers}"]
        with (self._folder / "run.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "-otxstorm.state.dir=state", *self._options],
                cwd=self._folder,
                env=os.environ | {"CHAOS_PAR": str(par)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self):
        self.process.kill()
        self.process.wait()

    def workers(self):
        return self.until(psutil.Process(self.process.pid).children)

    def manifest(self):
        with suppress(CheckpointError):  # It was cleared away as we read it.
            return self._checkpoints.latest()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if self.process.poll() is not None:
                raise Missed(f"the run ended with {self.process.returncode} before the last fault")
            if time.monotonic() > deadline:
                raise Missed(f"the run stood still for {PATIENCE} s")
            time.sleep(0.001)
        return result

    def await_checkpoint(self):
        """One that is begun after this call, and so shows that the job is flowing."""
        last = max(self._checkpoints.numbers(), default=0)
        self.until(lambda: (latest := self.manifest()) and latest.checkpoint > last + 1)

    def await_moment(self, moment):
        if moment == "in a checkpoint":  # A part is being written, or the sinks are committing.
            names = set(self._checkpoints.store.names())
            ending = self._random.choice([".part", ".manifest"])
            self.until(
                lambda: any(ending in n for n in set(self._checkpoints.store.names()) - names)
            )
            time.sleep(self._random.uniform(0, 0.02) if ending == ".manifest" else 0)
        elif moment == "in a restore":
            attempt = self.until(self.manifest).attempt
            self.strike("kill one")
            self.until(lambda: (latest := self.manifest()) and latest.attempt > attempt)
            time.sleep(self._random.uniform(0, 0.2))
        else:
            time.sleep(self._random.uniform(0, 0.5))

    def strike(self, fault):
        if fault == "kill the run and rescale":
            self.kill()
            self.start()
            return
        workers = self.workers()
        victims = workers if fault.endswith("all") else [self._random.choice(workers)]
        _signal(victims, signal.SIGKILL if fault.startswith("kill") else signal.SIGSTOP)
        if fault.startswith("stop"):
            time.sleep(self._random.uniform(0.1, 1.5))
            _signal(victims, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def write_input(folder, count, random):
    """Return the rows that each sink must end up with."""
    (folder / "in").mkdir()
    counts, totals = Counter(), Counter()
    for file in range(7):
        rows = [(f"u{random.randrange(20_000)}", random.randint(1, 99)) for _ in range(count // 7)]
        lines = [json.dumps({"user": user, "amount": amount}) + "\n" for user, amount in rows]
        (folder / "in" / f"{file}.jsonl").write_text("".join(lines))
        for user, amount in rows:
            counts[user] += 1
            totals[user] += amount
    return Counter(
        (user, n) for user in counts for n in [*range(1, counts[user] + 1), -totals[user]]
    )


def read_sinks(folder, database, broker):
    def rows(texts):
        return Counter((row["name"], row["n"]) for row in map(json.loads, texts))

    engine = sqlalchemy.create_engine(database, poolclass=sqlalchemy.NullPool)
    with engine.connect() as connection:
        table = Counter(map(tuple, connection.exec_driver_sql("select name, n from steps")))
    files = (line for file in folder.glob("out/*") if file.name[0] != "." for line in file.open())
    topic = (message.value() for message in broker.read("steps"))
    return {"files": rows(files), "PostgreSQL": table, "Kafka": rows(topic)}


def perform(folder, faults, seed):
    """Print what happened, and return the misses."""
    random = Random(seed)
    expected = write_input(folder, ROWS_FOR_EACH_FAULT * faults, random)
    # Each kind of fault meets each moment, as far as there are faults enough.
    plan = [(FAULTS[n % len(FAULTS)], MOMENTS[n % len(MOMENTS)]) for n in range(faults)]
    random.shuffle(plan)
    (folder / "slow").touch()
    with kafka() as broker, postgres() as database:
        broker.create("steps", partitions=3)
        job = Job(folder, [f"-odatabase={database}", f"-okafka={broker.servers}"], random)
        job.start()
        try:
            with (folder / "faults.log").open("w", buffering=1) as log:
                for fault, moment in plan:
                    job.await_checkpoint()
                    job.await_moment(moment)
                    print(f"{time.time():.3f} {fault} {moment}", file=log)
                    job.strike(fault)
            (folder / "slow").unlink()
            status = job.process.wait(2 * PATIENCE)
        except (Missed, subprocess.TimeoutExpired) as miss:
            return [str(miss)]
        finally:
            job.kill()
        sinks = read_sinks(folder, database, broker)
    misses = [f"the run ended with {status}"] if status else []
    for name, rows in sinks.items():
        lost, extra = (expected - rows).total(), (rows - expected).total()
        print(f"{faults} faults: {name} has {rows.total():,} rows, {lost} lost, {extra} extra")
        misses += [f"{name} has other rows than a clean run's"] if lost or extra else []
    return misses
