import pytest
from PIL import Image, ImageOps

from acnegrade.cohorts.photos import Photo
from acnegrade.files import file_sha256
from acnegrade.inference.fingerprints import Fingerprints, compute_thumbnails
from acnegrade.runtime import Runtime
from helpers import a_face


@pytest.fixture
def thumbnails(tmp_path):
    def saved(images, suffix, **options):
        photos = []
        for image in images:
            path = tmp_path / f"{len(list(tmp_path.iterdir()))}.{suffix}"
            image.save(path, **options)
            photos.append(Photo("", str(path), file_sha256(path), 0, 0))
        return compute_thumbnails(photos, Runtime(tmp_path / "cache", "cpu", 1), {})

    return saved


def test_a_copy_is_recognised_by_the_folds_that_learnt_from_it_and_another_face_is_not(thumbnails):
    first, second, *others = (Image.fromarray(a_face(seed)) for seed in range(8))
    learnt = thumbnails([first, second], "png")
    by_fold = {fold: [sha256] for fold, sha256 in enumerate(learnt)}
    seen = Fingerprints.from_training(by_fold).with_thumbnails(learnt)
    changed = [first, first.resize((224, 224)), first.rotate(90, expand=True)]
    copies = thumbnails([*changed, ImageOps.mirror(first)], "jpg", quality=50)
    assert seen.learnt_from(copies) == set()
    assert seen.copies_among({**copies, **thumbnails(others, "png")}) == copies.keys()
    assert seen.for_folds([0]).copies_among(copies) == copies.keys()
    assert seen.for_folds([1]).copies_among(copies) == set()
