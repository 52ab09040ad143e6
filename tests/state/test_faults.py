"""A store that is damaged, full or out of reach gets a clear error, and loses nothing."""

import errno
import os
import resource
import struct
from contextlib import contextmanager
from threading import Thread

import pytest
from twisted.internet.defer import Deferred

from support.checkpoints import INTERVAL, counted, counting, rows_of, words
from txstorm.cluster.outcome import judge
from txstorm.errors import CheckpointError, StoreError
from txstorm.state.checkpoints import Checkpoints
from txstorm.state.discarding import discard_run
from txstorm.state.format import Manifest, Part, decode, encode
from txstorm.state.stores import FolderStore

DATA = words(partitions=2, each=20)


class Job:
    """A count in a real folder, that has taken checkpoints and is halfway through its input."""

    def __init__(self, rig, folder, monkeypatch):
        self.rig, self.folder, self.batches, self.limit = rig, folder, {}, 10
        self.stores = []
        self.elsewhere = []
        """The folders that the next workers find, in place of `folder`."""
        monkeypatch.setattr(rig, "open_store", self._open_store)
        self.start().run_for(0.3)
        assert self.checkpoints.latest().checkpoint

    def _open_store(self, _):
        self.stores.append(
            FolderStore(str(self.elsewhere.pop(0) if self.elsewhere else self.folder))
        )
        return self.stores[-1]

    @property
    def checkpoints(self):
        return Checkpoints(FolderStore(str(self.folder)))

    def kill(self):
        for worker in list(self.rig.workers):
            self.rig.kill(worker)
        for store in self.stores:
            store.unlock()

    def start(self, workers=1):
        self.kill()
        topology = counting(DATA, self.batches, allowed=lambda _: self.limit)
        conf = {INTERVAL: 0.1, "txstorm.state.dir": str(self.folder)}
        return self.rig.deal(topology, workers, conf)

    def last(self, pattern):
        return max(self.folder.glob(pattern))

    def assert_ends_exactly(self):
        self.limit = 20
        assert self.start().finish().outcome == (0, "finished")
        assert rows_of(self.batches) == counted(DATA)


@pytest.fixture
def job(rig, tmp_path, monkeypatch):
    job = Job(rig, tmp_path / "state", monkeypatch)
    yield job
    job.kill()


DAMAGE = {
    "torn": (lambda data: data[:-3], "is cut short or corrupt"),
    "empty": (lambda data: b"", "does not begin as a checkpoint's file does"),
    "corrupt": (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "is cut short or corrupt"),
    "foreign": (lambda data: encode("text"), "cannot be read (Expected"),
    "later": (lambda data: data[:8] + struct.pack("<H", 99) + data[10:], "has format version 99"),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*.part", "*.manifest"])
def test_a_damaged_file_is_named_and_a_copy_mends_it(job, pattern, damage):
    file, (spoil, message) = job.last(pattern), DAMAGE[damage]
    copy = file.read_bytes()
    file.write_bytes(spoil(copy))
    (failure,) = job.start().finish().failures
    assert failure.startswith(f"{file} {message}")
    file.write_bytes(copy)
    job.assert_ends_exactly()


@pytest.mark.parametrize("pattern", ["*.part", "*.manifest"])
def test_lost_files_are_not_taken_for_a_new_run(job, pattern):
    copies = {file: file.read_bytes() for file in job.folder.glob(pattern)}
    for file in copies:
        file.unlink()
    (failure,) = job.start().finish().failures
    assert f"{pattern[1:]} is missing: put back a copy" in failure
    for file, copy in copies.items():
        file.write_bytes(copy)
    job.assert_ends_exactly()


def test_a_worker_with_no_launcher_is_told_how_to_start_afresh(job):
    job.last("*.manifest").write_bytes(b"")
    (worker,) = job.start().finish().workers
    assert judge(worker).text.endswith(f"run `txstorm checkpoints {job.folder} --discard`")
    discard_run(checkpoints := job.checkpoints, now=0)
    checkpoints.store.unlock()
    job.batches.clear()
    job.assert_ends_exactly()


def test_no_changed_or_missing_byte_goes_unseen(job):
    data = job.last("*.manifest").read_bytes()
    for at in range(len(data)):
        for spoilt in data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]:
            with pytest.raises(CheckpointError):
                decode(spoilt, Manifest, "file")


def test_a_manifest_cannot_name_a_file_elsewhere(job):
    parts = [Part("../outside", 1)]
    manifest = Manifest(number=1, time=0, launch_id="", run_id="a", attempt=1, parts=parts)
    with pytest.raises(CheckpointError, match=r"names '\.\./outside', which is not ours"):
        list(job.checkpoints.sections(manifest))


def test_what_a_crash_left_half_written_is_ignored_and_cleared_away(job):
    number = job.checkpoints.latest().number + 1
    (job.folder / f"{number:012}.manifest.0a1b2c3d.tmp").write_bytes(b"txst")
    job.limit = 15
    job.start().run_for(0.3)
    job.assert_ends_exactly()
    assert not list(job.folder.glob("*.tmp"))


@contextmanager
def files_of_at_most(size):
    """Python ignores SIGXFSZ, so a write past the limit is torn, and fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_ends_the_run_and_leaves_the_last_checkpoint(job):
    before, committed = sorted(job.folder.iterdir()), rows_of(job.batches)
    job.limit = 20
    with files_of_at_most(20):
        (failure,) = job.rig.finish().failures
    assert failure.startswith(f"cannot write checkpoints in {job.folder}: File too large. Mend")
    assert (sorted(job.folder.iterdir()), rows_of(job.batches)) == (before, committed)
    job.assert_ends_exactly()


@pytest.mark.parametrize("call", ["fsync", "link", "listdir"])
def test_a_run_outlasts_a_short_outage(job, monkeypatch, call):
    def fail(*_):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    job.limit = 20
    with monkeypatch.context() as patch:
        patch.setattr(os, call, fail)
        job.rig.run_for(1)
    assert "Going back to the last checkpoint: cannot" in job.rig.log
    assert job.rig.finish().outcome == (0, "finished")
    assert rows_of(job.batches) == counted(DATA)


def test_a_worker_that_still_waits_for_its_store_stops_at_once(rig):
    rig.make_in_thread = lambda: lambda *_: Deferred()
    (worker,) = rig.deal(counting(DATA, {})).run_for(1).workers
    worker.stop()
    assert (rig.finish(within=0.5).failures, "timed out" in rig.log) == ([], False)


def test_a_second_run_is_kept_out_until_the_first_ends(job, monkeypatch):
    monkeypatch.setattr("txstorm.state.stores.LOCK_PATIENCE", 0)
    before = job.checkpoints.latest()
    with pytest.raises(CheckpointError, match=f"another run is using {job.folder}: stop it"):
        discard_run(job.checkpoints, now=0)
    assert job.checkpoints.latest() == before
    job.assert_ends_exactly()


def test_a_launch_that_was_replaced_cannot_discard_its_successor(rig):
    """As in S3, this store has no lock."""
    topology = counting(DATA, {}, is_finite=False)
    old = {INTERVAL: 0.1, "txstorm.launch.id": "old", "txstorm.launch.fresh": True}
    rig.deal(topology, 1, old).run_for(0.3)
    kept = rig.deal(topology, 1, {"txstorm.launch.id": "new"}).run_for(0.3).manifest
    (failure,) = rig.deal(topology, 1, old).finish().failures
    assert (failure.startswith("a later launch has taken over"), rig.manifest) == (True, kept)


def test_a_fresh_launch_does_not_discard_its_own_run_for_a_damaged_manifest(rig):
    topology = counting(DATA, {}, is_finite=False)
    conf = {INTERVAL: 0.1, "txstorm.launch.id": "a", "txstorm.launch.fresh": True}
    last = rig.deal(topology, 1, conf).run_for(0.3).manifest.number
    rig.store.files[f"{last:012}.manifest"] = b""
    files = dict(rig.store.files)
    (failure,) = rig.deal(topology, 1, conf).run_for(0.3).failures
    assert ("put back a copy" in failure, rig.store.files) == (True, files)


def test_a_lock_that_comes_after_the_end_is_let_go(tmp_path):
    first, late, third = (FolderStore(str(tmp_path)) for _ in range(3))
    first.lock()
    (waiting := Thread(target=late.lock)).start()
    late.unlock()
    first.unlock()
    waiting.join()
    third.lock()
    assert third.create("a", b"")
    third.unlock()


def test_workers_that_do_not_share_the_folder_are_told_so(job, tmp_path):
    job.elsewhere = [job.folder, tmp_path / "local"]
    (failure,) = job.start(workers=2).run_for(1).failures
    assert failure.startswith(f"{tmp_path}/local is not the place where the worker at")
    job.assert_ends_exactly()


def test_a_folder_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.chmod(0o555)
    store, user = FolderStore("."), os.geteuid()
    os.seteuid(user or 65534)  # Nothing is read-only to root.
    try:
        with pytest.raises(StoreError, match=r"cannot write checkpoints in \.: Permission denied"):
            store.lock()
    finally:
        os.seteuid(user)
        tmp_path.chmod(0o755)


def test_a_file_in_the_folders_place_is_named(tmp_path):
    (tmp_path / "state").write_text("mine")
    with pytest.raises(StoreError, match=r"cannot list checkpoints in .*: Not a directory"):
        Checkpoints(FolderStore(f"{tmp_path}/state")).latest()
