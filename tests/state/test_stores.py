"""What every store must do, and what a commit makes of that."""

from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from msgspec.structs import replace

from support.s3 import s3_conf
from txstorm.errors import CheckpointError
from txstorm.state.checkpoints import KEPT, Checkpoints, file_name, open_store
from txstorm.state.format import Manifest, Part, Section
from txstorm.state.stores import FolderStore, MemoryStore


@pytest.fixture(params=["memory", "folder", pytest.param("s3", marks=pytest.mark.large)])
def store(request, tmp_path):
    if request.param == "s3":
        store = open_store(s3_conf(request.getfixturevalue("s3_port")))
    else:
        store = MemoryStore() if request.param == "memory" else FolderStore(f"{tmp_path}/a/b")
    assert (store.names(), store.read("a")) == ([], None)
    store.lock()
    yield store
    store.unlock()


def names_in(store):
    return sorted(set(store.names()) - {"lock", "probe"})


def new_run(_, number):
    return Manifest(number=number, time=0, launch_id="", run_id="ab", attempt=number)


def commit_full(checkpoints, last):
    number, sections = last.number + 1, [Section("bolt", "state", b"%d" % last.number, b"", b"")]
    name = file_name(last, number, "1.part")
    parts = [Part(name, checkpoints.write(name, sections), True)]
    checkpoints.commit(manifest := replace(last, number=number, checkpoint=number, parts=parts))
    return manifest


@pytest.mark.parametrize("size", [0, 1, 6 << 20])
def test_a_file_is_made_once_and_never_changes(store, size):
    data = Random(0).randbytes(size)
    assert (store.create("a", data), store.create("a", b"other")) == (True, False)
    assert (store.read("a"), names_in(store)) == (data, ["a"])


def test_of_many_that_make_one_file_exactly_one_does(store):
    rivals = 4  # SeaweedFS makes each wait longer than the last, and more may time out.
    with ThreadPoolExecutor(rivals) as pool:
        for name in "ab":
            made = list(pool.map(store.create, name * rivals, [b"%d" % n for n in range(rivals)]))
            assert (sum(made), store.read(name)) == (1, b"%d" % made.index(True))


def test_deleting_passes_over_what_is_gone(store):
    for name in "abc":
        store.create(name, b"")
    store.delete([])
    store.delete(["a", "z", "c"])
    assert (names_in(store), store.read("a")) == (["b"], None)


def test_many_files_are_read_in_order(store):
    names = [str(n) for n in range(20)]
    for name in names:
        store.create(name, name.encode())
    assert list(store.read_many([*names, "gone"])) == [*map(str.encode, names), None]


def test_only_the_last_checkpoints_and_strangers_are_kept(store):
    store.create("notes.txt", b"mine")
    checkpoints = Checkpoints(store)
    manifest = checkpoints.begin(new_run, fresh=False)
    for _ in range(6):
        manifest = commit_full(checkpoints, manifest)
    assert len(names_in(store)) == 2 * KEPT + 1
    assert Checkpoints(store).latest() == manifest
    assert [section.keys for section in checkpoints.sections(manifest)] == [b"6"]


@pytest.mark.parametrize("since", [0, KEPT + 2])
def test_a_leader_that_was_replaced_commits_nothing(store, since):
    stalled, later = Checkpoints(store), Checkpoints(store)
    stale = stalled.begin(new_run, fresh=False)
    manifest = later.begin(new_run, fresh=False)
    for _ in range(since):
        manifest = commit_full(later, manifest)
    with pytest.raises(CheckpointError, match="another run or a later attempt has taken over"):
        commit_full(stalled, stale)
    assert later.latest() == manifest
