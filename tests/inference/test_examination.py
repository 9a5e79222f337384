import hashlib

from released.pinned import V1

from acnegrade.inference.grader import Grader, to_record
from acnegrade.store.cache import CacheBucket, RecordSegments
from helpers import a_face, adobe_exif, save_photo


def test_what_an_earlier_reader_got_wrong_is_not_taken_from_the_cache(tmp_path):
    plain = save_photo(tmp_path / "plain.jpg", a_face(0))
    adobe = save_photo(tmp_path / "adobe.jpg", a_face(0), exif=adobe_exif())
    bare = tmp_path / "bare.jpg"
    bare.write_bytes(plain.read_bytes()[:-2])
    bundle = V1 / "bundles/global"
    grader = Grader.load(bundle, device="cpu", cache=tmp_path / "cache")
    refused = to_record(refusals=["blurred"])
    earlier = {plain: refused, adobe: refused, bare: to_record(problem="truncated")}
    identity = grader.bundle.identity([fold.number for fold in grader.folds])
    CacheBucket(tmp_path / "cache", "grades", identity, RecordSegments()).fill(
        {hashlib.sha256(path.read_bytes()).hexdigest(): its for path, its in earlier.items()},
        iter,
    )
    kept, *renewed = grader.grade([plain, adobe, bare])
    assert "blurred" in kept.flags
    assert renewed == Grader.load(bundle, device="cpu").grade([adobe, bare])
    assert all(each.grade for each in renewed)
