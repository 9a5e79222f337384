"""The splits that a cohort does not give itself.

Each unit (a subject, or else a photo) draws its own lot from its name and the seed. So adding
photos moves none that is already placed, and no label has a say. The price is that shares are
approximate and grades are not balanced.
"""

from collections.abc import Mapping

from acnegrade.files import seed_from


def complete_splits(
    given: Mapping[str, str | None],
    units: Mapping[str, str],
    validation_share: float,
    test_share: float,
    seed: int,
) -> dict[str, str]:
    """Each photo's split: as given, with a test and a validation part drawn where there is none."""

    def drawn(photo: str, split: str, share: float) -> bool:
        return seed_from(seed, split, units[photo]) < share * 2**64

    splits = {
        photo: split or ("test" if drawn(photo, "test", test_share) else "train")
        for photo, split in given.items()
    }
    if "validation" not in splits.values():
        for photo, split in splits.items():
            if split == "train" and drawn(photo, "validation", validation_share):
                splits[photo] = "validation"
    return splits
