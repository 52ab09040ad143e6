"""The test's end of jobs/steady."""

from storm_cluster.harness import HERE, until


class Flow:
    def __init__(self, cluster):
        self.cluster = cluster
        self.limit = 0
        for notes in "acked", "failed", "seen", "spout", "cleaned":
            cluster.write(notes, "")
        self.offer(0)

    def submit(self, *options, job="steady.py"):
        """The arguments of the command that submits it."""
        conf = "-o", f"folder={self.cluster.folder}", "-o", "db.password=hush"
        return "submit", HERE / "jobs" / "steady" / job, "--name=steady", *conf, *options

    def offer(self, count=60):
        batch = range(self.limit, self.limit + count)
        self.limit = batch.stop
        self.cluster.write("next", str(self.limit))
        (self.cluster.folder / "next").replace(self.cluster.folder / "limit")
        return batch

    def numbers(self, file):
        return {int(note[0]) for note in self.cluster.notes(file)}

    def pids_that_saw(self, batch):
        return {int(pid) for n, pid in self.cluster.notes("seen") if int(n) in batch}

    def spout(self):
        state, pid = self.cluster.notes("spout")[-1]
        return state, int(pid)

    def await_acks(self):
        everything = set(range(self.limit))
        until(
            lambda: self.numbers("acked") == everything,
            lambda: self.cluster.logs("steady"),
            patience=240,  # Nimbus may have to give up on a node, and JVMs start elsewhere.
        )

    def send(self):
        """Returns the workers that took part."""
        batch = self.offer()
        self.await_acks()
        return self.pids_that_saw(batch)
