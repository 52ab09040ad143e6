"""The records of runs that have ended."""

import os
import tempfile

import pytest

from txstorm.watch.ended import MAX_KEPT, EndedRun, find_ended, record_of
from txstorm.watch.local_runs import LocalRun
from txstorm.watch.view import Ending


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"txstorm.ended.{os.getuid()}"


def end(pid, suffix="a"):
    run = LocalRun("job", pid, f"/tmp/txstorm-{suffix}", [])
    EndedRun("job", pid, [], Ending(0, "finished", 0), []).save(run)
    return run


def test_only_the_last_runs_are_kept(folder):
    for pid in range(MAX_KEPT + 2):
        end(pid)
        os.utime(folder / f"{pid}-a.json", (pid, pid))
    assert len(list(folder.iterdir())) == MAX_KEPT
    assert (find_ended(None).pid, find_ended("2").pid) == (MAX_KEPT + 1, 2)
    assert (find_ended("1"), find_ended("other")) == (None, None)


def test_a_run_is_not_taken_for_an_earlier_one_with_its_pid():
    assert record_of(end(7)).pid == 7
    assert record_of(LocalRun("job", 7, "/tmp/txstorm-b", [])) is None


def test_a_folder_that_others_can_use_is_neither_read_nor_written(folder):
    run = end(1)
    folder.chmod(0o777)
    assert (find_ended(None), record_of(run)) == (None, None)
    with pytest.raises(PermissionError, match="not a private folder"):
        end(2)
