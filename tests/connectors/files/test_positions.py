"""Files that grow, change, vanish or are rotated, while they are read or between attempts."""

import gzip
import os
import zlib

import pytest

from support.files import Reading, append, make
from txstorm.connectors.files import FileSource
from txstorm.errors import CheckpointError


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "app.log").write_bytes(b"a\nb\nc\n")
    return path


@pytest.fixture(params=["running", "restarted"])
def go_on(request):
    return lambda file: (file.restart() if request.param == "restarted" else file).lines()


def replace(path, data):
    path.with_name("new").write_bytes(data)
    path.with_name("new").replace(path)


def rotate(path, data=b""):
    old = path.rename(f"{path}.1")
    path.write_bytes(data)
    return old


def test_lag_and_size_count_bytes(log):
    file = Reading(log)
    assert (file.reader.lag, file.reader.size) == (6, 6)
    file.batch(1)
    assert (file.reader.lag, file.restart().reader.lag) == (4, 4)
    file.rest()
    assert (file.restart().reader.is_finished, file.reader.lag, file.reader.size) == (True, 0, 6)


@pytest.mark.parametrize("grow", [append, lambda path, data: replace(path, b"a\nb\nc\n" + data)])
@pytest.mark.parametrize("read", [1, 3])
def test_a_file_that_grew_goes_on(log, grow, read):
    file = Reading(log)
    file.batch(read)
    grow(log, b"d\n")
    assert (file.restart().lines(), file.places) == (list("abcd"[read:]), [1, 2, 3, 4])


def test_a_stored_position_can_still_be_read(log):
    position = (4, 2, zlib.crc32(b"a\nb\n")), (1, 6, 1), b"a\n", True, False, False
    source = make(FileSource, path=log, format="csv", fields=["a"])
    reader = source.open(str(log), position)
    assert (reader.next_batch(9), reader.locate(0)) == ([("c",)], f"{log}, line 3")


def test_a_last_line_with_no_ending_may_not_grow(log):
    log.write_bytes(b"a")
    one, other = Reading(log), Reading(log)
    assert one.lines() == other.lines() == ["a"]
    log.write_bytes(b"a\r\nb")
    assert (one.restart().lines(), one.places) == (["b"], [1, 2])
    log.write_bytes(b"ab\n")
    with pytest.raises(CheckpointError, match="has changed"):
        other.restart()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(b"a\n"), "app.log has shrunk, after 2 of its lines"),
        (lambda path: path.write_bytes(b"x\nb\nc\nd\n"), "has changed"),
        (lambda path: replace(path, b"x\nb\nc\n"), "has changed"),
        (os.unlink, "has vanished.*--fresh"),
    ],
)
@pytest.mark.parametrize("follow", [False, True])
def test_a_spoilt_file_is_refused(log, spoil, message, follow, go_on):
    file = Reading(log, follow=follow, block_bytes=4)
    assert file.batch() == [("a",), ("b",)]
    spoil(log)
    with pytest.raises(CheckpointError, match=message):
        go_on(file)


def test_an_untouched_file_is_not_read_again_up_to_its_position(log, monkeypatch):
    file = Reading(log)
    file.batch(2)
    monkeypatch.setattr("txstorm.connectors.files.lines.Lines.verify", None)
    assert file.restart().lines() == ["c"]


def test_a_half_written_record_waits(log, go_on):
    log.write_bytes(b"")
    file, seen = Reading(log, follow=True, format="csv", fields=["text"]), []
    for byte in 'text\r\n"é\n"\r\nb'.encode("utf-16"):
        append(log, bytes([byte]))
        seen += go_on(file)
        assert file.reader.lag == 0
    assert (seen, file.bad) == (["é\n"], [])


def test_half_a_gzip_file_waits(log, go_on):
    data = gzip.compress(b"a\nb\n")
    log.write_bytes(data[:11])
    file = Reading(log, follow=True)
    assert file.lines() == []
    append(log, data[11:])
    assert go_on(file) == ["a", "b"]


def test_a_rotated_file_is_read_until_its_writer_moves_on(log, go_on):
    file = Reading(log, follow=True)
    file.lines()
    append(old := rotate(log), b"d\ne")
    assert go_on(file) == ["d"]
    append(old, b"f")
    append(log, b"a\nb\nc\ng\n")
    assert (go_on(file), file.places[-5:]) == (["ef", *"abcg"], [5, 1, 2, 3, 4])


def test_a_file_that_was_empty_is_followed_through_rotation(log, go_on):
    log.write_bytes(b"")
    file = Reading(log, follow=True)
    file.lines()
    append(rotate(log, b"b\n"), b"a\n")
    assert go_on(file) == ["a", "b"]


@pytest.mark.parametrize("is_linked", [False, True])
def test_files_that_were_rotated_meanwhile_are_read_in_turn(log, go_on, is_linked):
    (link := log.parent / "links" / "current").parent.mkdir()
    link.symlink_to(log)
    file = Reading(link if is_linked else log, follow=True, block_bytes=2)
    assert file.batch() == [("a",)]
    os.utime(log.rename(f"{log}.3"), (2, 2))
    for suffix, line, time in (".4", "z", 1), (".2", "d", 3), (".1", "e", 4), (".pid", "y", 5):
        (other := log.with_name(f"app.log{suffix}")).write_text(f"{line}\n")
        os.utime(other, (time, time))
    log.write_bytes(b"f\n")
    assert file.batch() + file.batch() + file.batch() == [("b",), ("c",), ("d",)]
    assert go_on(file) == ["e", "f"]


def test_a_rotated_file_may_be_deleted_once_it_is_read(log, go_on):
    file = Reading(log, follow=True)
    old = rotate(log)
    assert file.lines() == list("abc")
    old.unlink()
    append(log, b"d\n")
    assert go_on(file) == ["d"]


def test_rotation_within_the_sources_path_is_refused(log, go_on):
    file = Reading(log, follow=True)
    file.options["path"] = file.source._path = str(log.parent)
    file.lines()
    rotate(log)
    with pytest.raises(CheckpointError, match=r"renamed to .*app\.log\.1, .* read twice"):
        go_on(file)


def test_a_move_to_another_folder_in_the_sources_path_is_refused(log, go_on):
    file = Reading(log, follow=True)
    file.options["path"] = file.source._path = f"{log.parent}/**/*.log"
    file.lines()
    os.renames(log, log.parent / "old" / log.name)
    with pytest.raises(CheckpointError, match=r"renamed to .*old/app\.log, .* read twice"):
        go_on(file)


def test_a_renamed_file_has_no_position_though_its_reader_has_not_looked(log):
    file = Reading(log, follow=True)
    file.source._path = str(log.parent)
    file.batch(1)
    rotate(log)
    with pytest.raises(CheckpointError, match="read twice"):
        file.reader.position  # noqa: B018


def test_a_truncated_file_is_read_afresh_if_loss_is_allowed(log, go_on, caplog):
    file = Reading(log, follow=True, fail_on_data_loss=False)
    file.lines()
    log.write_bytes(b"d\n")
    assert go_on(file) == ["d"]
    assert "app.log has shrunk, after 3 of its lines were read" in caplog.text


def test_a_name_that_has_gone_is_left_out_of_one_listing(log, go_on):
    file = Reading(log, follow=True)
    file.lines()
    log.unlink()
    assert (go_on(file), file.reader.is_finished) == ([], True)
    file.reader.close()
    log.write_bytes(b"d\n")
    assert [file.source.partitions(), file.source.partitions()] == [[], [str(log)]]
    assert file.restart().lines() == ["d"]


def test_many_followed_files_hold_no_descriptors_and_are_seldom_looked_at(tmp_path):
    for n in range(50):
        (tmp_path / str(n)).write_bytes(b"a\n")
    source, before = make(FileSource, path=tmp_path, follow=True), os.listdir("/dev/fd")
    readers = [source.open(name, None) for name in source.partitions()]
    assert sum(len(reader.next_batch(9)) for reader in readers * 3) == 50
    assert len(os.listdir("/dev/fd")) <= len(before)
    append(tmp_path / "0", b"b\n")
    assert not readers[0].next_batch(9)
    source.partitions()
    assert readers[0].next_batch(9) == [("b",)]
