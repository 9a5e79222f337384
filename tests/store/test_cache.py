import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from acnegrade.store import cache
from acnegrade.store.cache import ArraySegments, CacheBucket, RecordSegments
from acnegrade.versions import BUILT_ON


def value(number):
    return np.full((number % 3, 2), number, np.float16)


def fill(folder, numbers, recipe="a", fail_at=None):
    """Fill a newly opened shelf, check what it gives back, and return what it computed."""
    computed = []

    def compute(missing):
        for number in missing:
            if number == fail_at:
                raise KeyboardInterrupt
            computed.append(number)
            yield value(number)

    shelf = CacheBucket(folder, "faces", recipe, ArraySegments())
    shelf.fill({str(number): number for number in numbers}, compute)
    for number, stored in zip(numbers, shelf.read([str(n) for n in numbers]), strict=True):
        np.testing.assert_array_equal(stored, value(number), strict=True)
    return computed


def test_only_missing_keys_are_computed_and_recipes_do_not_mix(tmp_path):
    assert fill(tmp_path, [1, 2, 3]) == [1, 2, 3]
    assert fill(tmp_path, [4, 3, 1, 1]) == [4]
    assert fill(tmp_path, [1], recipe="b") == [1]


@pytest.mark.parametrize("stage", ["faces", "scan", "encoder_weights"])
def test_a_new_version_of_the_code_behind_a_value_computes_it_again(tmp_path, monkeypatch, stage):
    fill(tmp_path, [1])
    monkeypatch.setitem(cache.STAGES, stage, 99)
    assert fill(tmp_path, [1]) == [1]


@pytest.mark.parametrize("stage", sorted(BUILT_ON.keys() - {"owners"}))
def test_no_value_from_an_earlier_photo_reader_is_found(tmp_path, monkeypatch, stage):
    """All earlier readers had the number 1."""
    today = cache.recipe_folder(tmp_path, stage, "a")
    monkeypatch.setitem(cache.STAGES, "scan", 1)
    assert cache.recipe_folder(tmp_path, stage, "a") != today


def test_a_segment_of_empty_values_is_read_back(tmp_path):
    assert fill(tmp_path, [0, 3]) == [0, 3]
    assert fill(tmp_path, [3]) == []


def test_values_come_in_the_asked_order_from_many_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SEGMENT_BYTES", 20)
    monkeypatch.setattr(cache, "READ_BLOCK", 7)
    fill(tmp_path, range(30))
    assert len(list(tmp_path.rglob("*.zarr"))) > 4
    assert fill(tmp_path, np.random.default_rng(0).permutation(30).tolist()) == []


def test_grids_are_read_in_blocks_and_checked_again_once_they_change(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SETTLED_SECONDS", 0)
    grids, asked = {str(n): np.full((2, 2, 3), n + 1, np.float16) for n in range(6)}, list("41503")
    bucket = CacheBucket(tmp_path, "tokens", None, ArraySegments())
    bucket.fill(grids, iter)
    assert [grid.mean() for grid in bucket.read(asked, at_once=2)] == [5, 2, 6, 1, 4]
    next(tmp_path.rglob("c.4.*")).write_bytes(b"damaged")
    assert [grid.mean() for grid in bucket.read(asked, at_once=2)] == [5, 2, 6, 1, 4]


def test_an_interrupted_job_keeps_what_it_finished(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fill(tmp_path, [1, 2, 4, 5], fail_at=4)
    assert fill(tmp_path, [1, 2, 4, 5]) == [4, 5]


def replace_in(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new))


@pytest.mark.parametrize(
    ("file", "damage"),
    [
        ("c.0.0", lambda path: path.unlink()),
        ("c.0.0", lambda path: path.write_bytes(path.read_bytes()[:-5])),
        ("zarr.json", lambda path: path.write_bytes(path.read_bytes()[:40])),
        ("zarr.json", replace_in(b"float16", b"int16")),
        ("zarr.json", replace_in(b'"1"', b'"4"')),  # it would give 1's value for 4
    ],
)
def test_a_damaged_segment_is_computed_again(tmp_path, file, damage):
    fill(tmp_path, [1, 2])
    [path] = tmp_path.rglob(file)
    fill(tmp_path, [4, 5])
    damage(path)
    assert sorted(fill(tmp_path, [1, 2, 4, 5])) == [1, 2]
    assert fill(tmp_path, [1, 2, 4, 5]) == []


def test_a_killed_process_keeps_its_finished_segments(tmp_path):
    script = f"""
import os, pathlib, numpy
from acnegrade.store import cache
cache.SEGMENT_BYTES = 12
def compute(missing):
    for n in missing:
        yield numpy.full((n % 3, 2), n, "f2") if n < 5 else os.kill(os.getpid(), 9)
items = [(str(n), n) for n in (1, 2, 4, 5)]
folder = pathlib.Path({str(tmp_path)!r})
cache.cached(folder, "faces", "a", cache.ArraySegments(), items, compute)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert fill(tmp_path, [1, 2, 4, 5]) == [4, 5]


def test_a_damaged_model_is_trained_again(tmp_path):
    trainings = []

    def model():
        return cache.cached_model(
            tmp_path, ".pt", ["a"], lambda p: trainings.append(p.write_text("w"))
        )

    assert model() == model()
    model().write_text("x")
    assert (model().read_text(), len(trainings)) == ("w", 2)


def test_two_shelves_fill_one_folder_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SEGMENT_BYTES", 20)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda numbers: fill(tmp_path, numbers), [range(40), range(59, 19, -1)]))
    assert fill(tmp_path, range(60)) == []


def test_a_full_disk_leaves_no_damaged_segment(tmp_path, monkeypatch):
    fill(tmp_path, [1])
    before, write = set(tmp_path.rglob("*")), ArraySegments.write

    def half(self, path, values):
        write(self, path, values)
        Path("/dev/full").write_bytes(b"x")

    with monkeypatch.context() as patch:
        patch.setattr(ArraySegments, "write", half)
        with pytest.raises(OSError, match="No space left"):
            fill(tmp_path, [1, 2])
    assert set(tmp_path.rglob("*")) == before
    assert fill(tmp_path, [1, 2]) == [2]


def test_records_with_empty_lists_are_read_back(tmp_path):
    for records in ({"a": {"boxes": []}}, {"b": {"boxes": []}, "c": {"boxes": [{"x0": 0.1}]}}):
        CacheBucket(tmp_path, "detections", None, RecordSegments()).fill(records, iter)
        reopened = CacheBucket(tmp_path, "detections", None, RecordSegments())
        assert list(reopened.read(list(records))) == list(records.values())


def test_bytes_and_numpys_numbers_are_read_back_exactly(tmp_path):
    record = {"map": bytes(range(256)), "none": b"", "share": np.float32(0.1), "n": np.int64(3)}
    CacheBucket(tmp_path, "readings", None, RecordSegments()).fill({"a": record}, iter)
    assert list(CacheBucket(tmp_path, "readings", None, RecordSegments()).read("a")) == [record]


@pytest.mark.parametrize("damage", [b"", b"\xff\n", b'{"key": "1", "n": 7}\n', b'{"key": "1'])
def test_damaged_records_are_computed_again(tmp_path, damage):
    ask(tmp_path / "first", [1, 2])
    [segment] = shutil.copytree(tmp_path / "first", tmp_path / "copy").rglob("*.jsonl")
    segment.write_bytes(damage)
    ask(tmp_path / "copy", [1, 2])


@pytest.fixture
def opened(monkeypatch):
    """The segments that are opened, for their keys or for their values."""
    paths = []
    for name in ("keys", "read"):
        method = getattr(RecordSegments, name)
        monkeypatch.setattr(
            RecordSegments, name, lambda self, p, method=method: paths.append(p) or method(self, p)
        )
    return paths


def ask(folder, numbers, compute=iter):
    items = [(str(number), {"n": number}) for number in numbers]
    records = cache.cached(folder, "grades", None, RecordSegments(), items, compute)
    assert [record["n"] for record in records] == list(numbers)


def test_a_stream_of_new_photos_opens_no_more_files_as_it_goes_on(tmp_path, opened):
    for number in range(30):
        ask(tmp_path, [number])
    assert len(opened) == 30


def test_a_stream_of_known_photos_reads_their_segment_once(tmp_path, opened):
    ask(tmp_path, range(30))
    for number in range(30):
        ask(tmp_path, [number], compute=None)
    assert len(opened) == 1


def test_a_running_program_sees_what_others_add_to_the_cache_and_take_from_it(tmp_path):
    ask(tmp_path / "other", [2])
    ask(tmp_path / "own", [1])
    [added], [taken] = ((tmp_path / name).rglob("*.jsonl") for name in ("other", "own"))
    added.rename(taken.with_name(added.name))
    ask(tmp_path / "own", [2, 1], compute=None)
    taken.unlink()
    computed = []
    ask(tmp_path / "own", [2, 1], compute=lambda missing: computed.extend(missing) or missing)
    assert computed == [{"n": 1}]
