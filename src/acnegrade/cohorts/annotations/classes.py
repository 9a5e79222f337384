"""Which box classes count as lesions, and which are only the grade under another name.

Raters also box what a detector should learn to pass over, such as moles.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import chain
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from acnegrade.boxes import Boxes, count_by_type
from acnegrade.dtypes import Floats, Integers
from acnegrade.errors import some
from acnegrade.schema import RATER, CohortFiles
from acnegrade.text import encoding_hint, is_given, normalise_name

LEAK_P_VALUE = 0.01
LEAK_GAIN = 0.75  # the share of wrong guesses at the grade that one box's class puts right
SOLE_CLASS_SHARE = 0.9  # the share of its photos that a class has to itself
MIN_EVIDENCE = 3  # boxes on a photo, and such photos of a class, before it matters that it is alone


def _any_of(words: str, characters: str) -> re.Pattern[str]:
    """Match a whole word or its plural, or Chinese and Japanese characters anywhere."""
    whole, anywhere = ("|".join(text.split()) for text in (words, characters))
    return re.compile(rf"\b(?:{whole})(?:e?[sn]|e)?\b|{anywhere}")


ACNE = _any_of(
    r"""a[ck]ne lesion lesione lesao lesoes pimple zit spot blemish breakout fore
    papul\w* papel pustul\w* pustel nodul\w* knoten cyst\w* [kz]yste quiste cisto
    \w*[ck]omedo\w* (white|black)\s?head mitesser (non)?\s?inflam\w*
    bouton pickel grano espinilla espinha brufol[oi] jerawat""",
    "痘 痤疮 粉刺 丘疹 脓疱 膿疱 结节 結節 囊肿 面皰",
)
# These are no lesions even beside a word for acne, as in `acne scar` and `dark spot`.
LOOK_ALIKES = _any_of(
    r"""mole na?ev(us|i|o) navus \w*mark beauty freckle ephelis ephelid lentig\w* melasma
    \w*scar scarring scarred keloid ice\s?pick \w*pigment\w* pih pie macul[ae] post
    (dark|brown|black|age|sun|liver)\s?spot mili(a|um) wart verruca tag \w*keratos[ie]s \w*angioma
    (no|non|not)\s?(an?\s)?(a[ck]ne|lesion) cicatri\w* \w*narbe
    muttermal leberfleck sommerspross lunar peca mancha sarda beaute rousseur""",
    "痣 疤 瘢痕 斑 痘印 痘坑 色素 ほくろ",
)
# These are lesions beside a word for acne, as in `cheek papule`.
SURROUNDINGS = _any_of(
    r"""face head forehead cheek chin nose jaw jawline temple neck eye eyebrow lip mouth ear
    chest back skin region roi area zone outline contour mask person visage gesicht cara rostro
    hair beard pore wrinkle erythema redness tattoo piercing glasses ruler sticker marker glare
    background normal healthy clear ignore ignored artifact artefact""",
    "脸 面部 顔",
)


@cache
def _words(name: str) -> str:
    """Turn `AcneScar_2` into `acne scar`, and drop the accents of Latin letters."""
    bare = normalize("NFC", re.sub(r"(?<=[a-zA-Z])[\u0300-\u036f]+", "", normalize("NFKD", name)))
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", bare))).casefold()


@cache
def is_acne(name: str) -> bool:
    return bool(ACNE.search(_words(name))) and not LOOK_ALIKES.search(_words(name))


@cache
def is_non_lesion(name: str) -> bool:
    words = _words(name)
    return not is_acne(name) and bool(LOOK_ALIKES.search(words) or SURROUNDINGS.search(words))


def counted_as(written: str, reading: CohortFiles) -> str | None:
    """Return a class's name after renaming, or None if it does not count as a lesion."""
    renames = {normalise_name(old): new or "" for old, new in reading.rename_types.items()}
    name = renames.get(normalise_name(written), written)
    if normalise_name(written) in renames and not is_given(name):
        return None
    if reading.lesion_types is not None:
        listed = (*reading.lesion_types, *reading.count_types)  # a model's drafts name the types
        return next((kept for kept in listed if normalise_name(kept) == normalise_name(name)), None)
    asked_for = map(normalise_name, chain(reading.count_types, *reading.count_types.values()))
    return None if is_non_lesion(name) and normalise_name(name) not in asked_for else name


def unknown_classes(written: Collection[str], reading: CohortFiles) -> list[str]:
    """List the classes that stand beside known lesions, and may be lesions or not."""
    if reading.lesion_types or reading.rename_types or reading.count_types:
        return []  # the user has said what to do with the classes
    if not any(map(is_acne, written)):
        return []
    return sorted(n for n in written if _words(n) and not (is_acne(n) or is_non_lesion(n)))


def misspelt_classes(written: Collection[str], reading: CohortFiles) -> Iterator[str]:
    """Yield a problem for each setting that lists a class that no box has."""
    present = set(map(normalise_name, written))
    renamed = {normalise_name(new) for new in reading.rename_types.values() if new}
    for setting, names, known in [
        ("lesion_types", reading.lesion_types or (), present | renamed),
        ("rename_types", reading.rename_types, present),
    ]:
        if written and (unknown := [name for name in names if normalise_name(name) not in known]):
            yield (
                f"No box has the type {some(unknown)}, which `{setting}` lists. The types there "
                f"are {some(sorted(written), most=20)}.{encoding_hint(*unknown)}"
            )


def class_notices(written: Collection[str], reading: CohortFiles) -> Iterator[str]:
    dropped = sorted(name for name in written if counted_as(name, reading) is None)
    kept = sorted(set(written) - set(dropped))
    is_chosen = reading.lesion_types or reading.rename_types or reading.count_types
    if not is_chosen and len(set(map(normalise_name, kept))) > 1:
        yield f"Boxes of these types count as lesions: {some(kept, most=20)}."
    if dropped:
        names = [name or "(no type)" for name in dropped]
        yield f"Boxes of these types do not count: {some(names, most=20)}."


class ClassLeak(NamedTuple):
    classes: list[str]
    photos: int
    one_class: float  # the share of these photos whose boxes all have the same class
    accuracy: float  # of guessing a photo's grade from the class of one of its boxes
    commonest: float  # of guessing the commonest grade
    rater: str = RATER
    kept: bool = False  # the user insists on these classes

    @property
    def finding(self) -> str:
        whose = "" if self.rater == RATER else f" of the rater `{self.rater}`"
        outcome = (
            "They are kept, as `trust_box_classes` says, so a model may read the answer."
            if self.kept
            else "No model is shown them, and the boxes count as lesions with no type. If they "
            "are true lesion types, set the cohort's `trust_box_classes: true`."
        )
        return (
            f"The box classes{whose} give the grade away: {some(self.classes)}. "
            f"{self.one_class:.0%} of {self.photos} photos have one class only, and the class of "
            f"one box gives {self.accuracy:.0%} of grades, against {self.commonest:.0%} for the "
            f"commonest grade. {outcome}"
        )


def find_class_leak(boxes: Mapping[str, Boxes], grades: Mapping[str, int]) -> ClassLeak | None:
    """Find box classes that are the grade under another name, which a model must not read.

    True lesion types tell something of the grade too, but they mix on a face, and one box tells
    little. These go with the grade beyond chance, and one box tells it or they fill whole photos.
    """
    graded = {photo: boxes[photo] for photo in grades if photo in boxes}
    classes = sorted({name for boxes in graded.values() for name in boxes.lesion_type if name})
    if len(classes) < 2:
        return None
    counts = np.array([list(count_by_type(boxes, classes).values()) for boxes in graded.values()])
    truth = np.array([grades[photo] for photo in graded])[counts.any(axis=1)]
    counts = counts[counts.any(axis=1)]
    shares = counts / counts.sum(axis=1, keepdims=True)
    table = np.array([shares[truth == grade].sum(axis=0) for grade in np.unique(truth)])
    accuracy, commonest = table.max(axis=0).sum() / len(truth), table.sum(axis=1).max() / len(truth)
    tells = accuracy - commonest >= LEAK_GAIN * (1 - commonest)
    if not ((tells or _fill_whole_photos(counts)) and _beyond_chance(table)):
        return None
    one_class = (shares.max(axis=1) == 1).mean()
    return ClassLeak(classes, len(truth), float(one_class), float(accuracy), float(commonest))


def _fill_whole_photos(counts: Integers) -> bool:
    """Whether two classes or more are those of photos, and not of lesions: (photos, classes)."""
    present = counts[counts.sum(axis=1) >= MIN_EVIDENCE] > 0
    photos, alone = present.sum(axis=0), present[present.sum(axis=1) == 1].sum(axis=0)
    return bool(((photos >= MIN_EVIDENCE) & (alone >= SOLE_CLASS_SHARE * photos)).sum() >= 2)


def _beyond_chance(table: Floats) -> bool:
    from scipy.stats import chi2_contingency

    return bool(chi2_contingency(table).pvalue < LEAK_P_VALUE)
