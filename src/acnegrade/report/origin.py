"""Which data these are: their name, their source, and what is known to be wrong with them."""

from collections.abc import Iterator

from acnegrade.store.records import Record

SOURCES = {
    "acne04": "ACNE04, of Wu, Wen, Liang, Lai, She, Cheng and Yang (ICCV 2019), whose "
    "dermatologists graded the photos and boxed the lesions",
    "demo": "synthetic faces that acnegrade drew",
}


def origin(name: str, layout: str, source: str | None, intake: Record) -> str:
    given = "; ".join(text.rstrip(". ") for text in (SOURCES.get(layout), source) if text)
    said = f"Source: {given}." if given else "Its source is not stated."
    caveats = _of_acne04(intake) if layout == "acne04" else ()
    return " ".join([f"The data are the cohort {name}.", said, *caveats])


def _of_acne04(intake: Record) -> Iterator[str]:
    changes = []
    if absent := len(intake["absent"]):
        changes.append(f"lacks {absent} of the {intake['listed']} listed photos")
    if size := intake.get("photo_size"):
        changes.append(
            f"has every photo at {size[0]}×{size[1]} pixels (most originals are 3112×3456)"
        )
    if changes:
        yield f"This copy {' and '.join(changes)}, so its figures are not the published benchmark."
    yield "ACNE04 has no subject ids, and many people appear in it more than once."
