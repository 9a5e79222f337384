from PIL import Image

from acnegrade.cohorts.duplicates import find_duplicates
from acnegrade.cohorts.scan import scan
from acnegrade.store.arrays import write_arrays
from helpers import a_face


def test_any_number_of_threads_finds_the_planted_copies_alike(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(4):
        face = a_face(number)
        Image.fromarray(face).save(tmp_path / f"photos/{number}.png")
        Image.fromarray(face[30:, ::-1]).save(tmp_path / f"photos/{number}copy.png")
    photos = list(scan(tmp_path / "photos", tmp_path / "cache").photos.values())
    rows = ({"embedding": photo.pixels()[100, 100:110, 0].astype("float16")} for photo in photos)
    write_arrays(store := tmp_path / "s.zarr", "sketches", [p.photo for p in photos], rows)

    alone, shared = (
        find_duplicates({"a": photos}, {"a": store}, 7, tmp_path / str(n), n) for n in (1, 4)
    )

    assert [(row["first"], row["second"], row["kind"]) for row in shared] == [
        (f"{number}.png", f"{number}copy.png", "near") for number in range(4)
    ]
    assert shared == alone
