"""The names by which a table's columns are known for counts, scores and grades."""

import re

from acnegrade.text import normalise_name

CLINICIAN = "clinician_"
REVIEWED = "reviewed_"  # the model's measure, with the readers' corrections
SAME_SKIN = "count_same_skin"  # the baseline's count, and the change on the skin that both show
STATE_COUNTS = ("count_new", "count_persisting", "count_resolved")  # since the visit before
KINDS = ("count", "score", "grade")
MEASURE = re.compile(r"(?:clinician |reviewed )?(grade|score|count(?= .|$))(?:(?<=count) .+)?")
# The normalised names of the columns that a review adds to the tables of `grade`.
REVIEW_COLUMN = re.compile(
    r"photos (reviewed|changed)|row check"
    r"|reviewed (by|status|flags|grade|course|(count|change|percent)( .+)?)"
)
LESIONS = (
    r"(?:non ?|n)?infl(?:am(?:matory)?)?|(?:open |closed )?comedo(?:ne)?s?"
    r"|(?:papul|pustul|nodul)es?|cysts?"
)
TYPED_COUNT = re.compile(rf"(clinician )?({LESIONS})(?: lesions?)?(?: counts?)?")
OTHER_NAMES = {
    r"(iga|investigator\W?s?\W? global assessment)( score| grade)?( \(iga\))?": "grade",
    r"clinician iga": "clinician_grade",
    r"(lesion|total|total lesions?) counts?|total lesions": "count",
}


def measure_kind(name: str) -> str | None:
    """Return which of `KINDS` a column such as `count_papule` holds, if it is a measure."""
    match = MEASURE.fullmatch(normalise_name(name))
    return match[1] if match else None


def rater_of(measure: str) -> str:
    """Return the prefix that says whose a measure is. The model's own have none."""
    return next(filter(measure.startswith, (CLINICIAN, REVIEWED)), "")


def typed_count(name: str) -> str | None:
    """Return our name for a column such as `Inflammatory lesions`."""
    match = TYPED_COUNT.fullmatch(normalise_name(name))
    return f"{match[1] or ''}count {match[2]}".replace(" ", "_") if match else None


def usual_measure(name: str) -> str | None:
    """Return our name for a measure that goes by one of the field's, such as `IGA`."""
    key = normalise_name(name)
    others = (ours for theirs, ours in OTHER_NAMES.items() if re.fullmatch(theirs, key))
    return typed_count(name) or next(others, None)


def names_iga(name: str) -> bool:
    return bool(re.search(r"\biga|investigator.* global assessment", normalise_name(name)))


def is_measure(name: str) -> bool:
    return bool(measure_kind(name) or usual_measure(name))
