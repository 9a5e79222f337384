import numpy as np
import pytest

from acnegrade.errors import UserError
from acnegrade.store import arrays
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.records import read_record, write_record
from acnegrade.store.tables import read_table, write_table
from acnegrade.versions import FORMATS


def test_arrays_are_read_back_by_photo_across_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_BYTES", 30)
    monkeypatch.setattr(arrays, "SHARD_BYTES", 70)
    values = np.arange(23 * 6, dtype=np.float16).reshape(23, 2, 3)
    write_arrays(tmp_path / "a", "faces", list(map(str, range(23))), ({"x": v} for v in values))
    store = Arrays(tmp_path / "a", "faces")
    assert len(list((tmp_path / "a/x/c").iterdir())) == 4
    np.testing.assert_array_equal(
        store.many("x", ["22", "0", "7"]), values[[22, 0, 7]], strict=True
    )
    np.testing.assert_array_equal(store.one("x", "13"), values[13])


def test_a_failed_write_leaves_nothing(tmp_path):
    def rows():
        yield {"x": np.zeros(2)}
        raise UserError("stop")

    with pytest.raises(UserError):
        write_arrays(tmp_path / "a", "faces", ["1", "2"], rows())
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "write", "read"),
    [
        ("audit", lambda path, kind: write_record(path, kind, {}), read_record),
        ("splits", lambda path, kind: write_table(path, kind, []), read_table),
        ("faces", lambda path, kind: write_arrays(path, kind, ["a"], [{"x": np.ones(1)}]), Arrays),
    ],
)
def test_another_kind_or_a_newer_version_is_refused(tmp_path, monkeypatch, kind, write, read):
    with monkeypatch.context() as patch:
        patch.setitem(FORMATS, kind, 99)
        write(tmp_path / "file", kind)
    with pytest.raises(UserError, match="version 99 is newer"):
        read(tmp_path / "file", kind)
    with pytest.raises(UserError, match="not an acnegrade `labels` file"):
        read(tmp_path / "file", "labels")
