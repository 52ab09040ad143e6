"""What examples/wordcount.py's components need added, for a `Job` to drive them through files."""

import io
import os
import time

import wordcount  # A link to the example, so that `txstorm submit` can send it too.


def write_note(folder, name, text):
    with open(f"{folder}/.{name}", "w") as draft:
        draft.write(text)
    os.rename(draft.name, f"{folder}/{name}")


class Laps:
    """Sends each file `lap-N` when it appears, and writes `done-N` once all of it is acked."""

    next_tuple = wordcount.Lines.next_tuple

    def initialize(self, conf, context):
        self.folder = conf["folder"]
        self.file = self.no_file = io.StringIO()
        self.number = self.acked = 0
        self.lap = 1

    def ack(self, tup_id):
        self.acked += 1

    def finish(self):
        """The example calls this whenever it finds no line."""
        if self.file is self.no_file:
            if os.access(path := f"{self.folder}/lap-{self.lap}", os.R_OK):
                self.file = open(path, encoding="utf-8")  # noqa: SIM115
                self.begin_lap()
                self.next_tuple()
        elif self.acked == self.number:
            self.file.close()
            self.file = self.no_file
            write_note(self.folder, f"done-{self.lap}", self.end_lap())
            self.lap += 1

    def begin_lap(self):
        pass

    def end_lap(self):
        return ""


class TimedLaps(Laps):
    """Notes the seconds from a lap's first line to its last ack."""

    def begin_lap(self):
        self.began = time.monotonic()

    def end_lap(self):
        return str(time.monotonic() - self.began)


class PacedLaps(Laps):
    """Sends `rate` lines a second, and notes the nanoseconds from when each was due to its ack."""

    def initialize(self, conf, context):
        super().initialize(conf, context)
        self.interval = 10**9 // conf["rate"]
        self.begin_lap()

    def begin_lap(self):
        self.latencies = []
        self.origin = time.monotonic_ns() - (self.number + 1) * self.interval

    def next_tuple(self):
        if time.monotonic_ns() >= self.origin + (self.number + 1) * self.interval:
            super().next_tuple()

    def ack(self, tup_id):
        self.latencies.append(time.monotonic_ns() - self.origin - tup_id * self.interval)
        super().ack(tup_id)

    def end_lap(self):
        return "\n".join(map(str, self.latencies))


class Tally:
    """Writes `counts-TASK` at a tick, once there is a file `end`."""

    process = wordcount.Count.process

    def initialize(self, conf, context):
        wordcount.Count.initialize(self, conf, context)
        self.folder = conf["folder"]

    def process_tick(self, tup):
        if os.access(f"{self.folder}/end", os.R_OK):
            text = "".join(f"{word} {count}\n" for word, count in self.counts.items())
            write_note(self.folder, f"counts-{self.task_id}", text)
