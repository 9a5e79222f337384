import shutil

from released.pinned import HERE, V0_1_0, V1, files_in

from acnegrade.cohorts import photos
from acnegrade.files import file_sha256
from acnegrade.inference.grader import Grader, to_record
from acnegrade.store.cache import CacheBucket, RecordSegments

EXPORT, PHOTO = HERE / "v2/exports/ordinal", V1 / "new/0.jpg"


def test_the_grades_that_an_earlier_release_cached_are_not_taken(tmp_path):
    cache = shutil.copytree(V0_1_0 / "cache", tmp_path / "cache")
    before = files_in(cache)
    Grader.load(EXPORT, cache=cache).grade([PHOTO])
    [added] = files_in(cache) - before
    assert added.parent not in {path.parent for path in before}


def test_a_photo_that_the_cache_has_is_not_opened(tmp_path, monkeypatch):
    grader = Grader.load(EXPORT, cache=tmp_path)
    cold = grader.grade([PHOTO])
    monkeypatch.setattr(photos, "_open", None)
    assert grader.grade([PHOTO]) == cold


def test_a_raw_file_is_refused_though_the_cache_has_its_content(tmp_path):
    raw = shutil.copyfile(PHOTO, tmp_path / "a.nef")
    refused, graded = Grader.load(EXPORT, cache=tmp_path / "cache").grade([raw, PHOTO])
    assert "a camera raw file" in refused.reason
    assert graded.grade


def test_a_file_that_could_not_be_decoded_is_tried_again(tmp_path):
    grader = Grader.load(EXPORT, cache=tmp_path)
    bucket = CacheBucket(tmp_path, "grades", grader.bundle.identity([0]), RecordSegments())
    bucket.fill({file_sha256(PHOTO): to_record(problem="no decoder")}, iter)
    assert grader.grade([PHOTO]) == Grader.load(EXPORT).grade([PHOTO])
