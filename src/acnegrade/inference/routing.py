"""Where a photo's owner is sent. The rules are data, but for the three that protect patients."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationError

from acnegrade.errors import raise_all
from acnegrade.inference.grade import Grade
from acnegrade.inference.guards import DOUBTS, REFUSALS, REMEDIES, TOLERATED, GuardedPrediction
from acnegrade.scale import Scale, first_severe
from acnegrade.settings import (
    AnyCase,
    ProperShare,
    Settings,
    Share,
    Text,
    did_you_mean,
    match_name,
    merge,
    read_settings,
    schema_keys,
    with_known_keys,
)
from acnegrade.store.records import check_format

SHIPPED_ROUTING = Path(__file__).with_name("routing.yaml")

Route = Annotated[Literal["retake", "skin_care", "clinician"], AnyCase]


class RoutingRule(Settings):
    allow: Annotated[tuple[Route, ...], Field(min_length=1)]
    grades: tuple[Text, ...] | None = None
    flags: tuple[Annotated[Text, AnyCase], ...] | None = None
    confidence_below: Share | None = None
    may_be_severe: bool | None = None

    def applies(self, grade: Grade) -> bool:
        names, confidence = tuple(grade.probabilities), max(grade.probabilities.values())
        return (
            grade.grade in [match_name(name, names) for name in self.grades or names]
            and (self.flags is None or not set(self.flags).isdisjoint(grade.flags))
            and (self.confidence_below is None or confidence < self.confidence_below)
            and self.may_be_severe in (None, not _severe_grades(grade).isdisjoint(grade.plausible))
        )


class Messages(Settings):
    retake: Text
    unreadable: Text
    deferred: Text
    clinician: Text
    skin_care: Text


class Routing(Settings):
    widest_set: PositiveInt
    sensitivity: ProperShare
    guards: tuple[RoutingRule, ...]  # the key that users' files have for them
    messages: Messages

    def triage(self, guarded: GuardedPrediction, falls_back: bool) -> tuple[str, list[str], str]:
        """Return the status, the flags, and the reason for any status but `graded`.

        With `falls_back`, the model gives its global head's answer under a shift."""
        if guarded.problem:
            return "unreadable", [], guarded.problem
        flags = guarded.flags
        if guarded.grade is None:
            return "retake", flags, REFUSALS[flags[0]]
        if len(guarded.plausible) > self.widest_set:
            flags = [*flags, "wide_set"]
        tolerated = set(TOLERATED)
        if falls_back and "face" not in guarded.shifted:  # or the global head is in doubt too
            tolerated.add("shift")
        reason = " and ".join(DOUBTS[flag] for flag in flags if flag not in tolerated)
        return "deferred" if reason else "graded", flags, reason

    def allowed(self, grade: Grade, rank_among_severe: float = 0) -> list[str]:
        """Return the routes that a photo may take. The first is the default."""
        if grade.grade is None:
            return ["retake"]
        if grade.status == "deferred" or grade.grade in _severe_grades(grade):
            return ["clinician"]
        if rank_among_severe > 1 - self.sensitivity + 1e-9:
            return ["clinician"]
        routes: list[str] | None = None
        for rule in self.guards:
            if rule.applies(grade):
                routes = [route for route in rule.allow if routes is None or route in routes]
        return ["skin_care", "clinician"] if routes is None else routes or ["clinician"]

    def message(self, grade: Grade, route: str) -> str:
        text: str = getattr(self.messages, route if grade.status == "graded" else grade.status)
        reason = grade.reason or "the model is unsure"
        text = text.replace("{remedy}", REMEDIES.get(main_cause(grade), "")).strip()
        return text.replace("{reason}", reason).replace("{grade}", grade.grade or "unknown")


def main_cause(grade: Grade) -> str:
    """Return the flag that best explains a refusal or a deferral, or else the status."""
    reasons = REFUSALS | DOUBTS
    flags = (flag for flag in [*REMEDIES, *DOUBTS] if flag in grade.flags)
    return next((flag for flag in flags if reasons[flag] in grade.reason), grade.status)


def _severe_grades(grade: Grade) -> set[str]:
    names = list(grade.probabilities)
    return set(names[first_severe(len(names)) :])


def read_routing(path: Path, scale: Scale, base: Routing | None = None) -> Routing:
    """Read a YAML or JSON file. What it leaves out is as in `base`, or as shipped. The rules of
    `base` stay, so that adding a rule drops none."""
    written, problems = read_settings(path), list[str]()
    if "format" in written:
        check_format(path, "routing", written)
        del written["format"], written["format_version"]
    written = with_known_keys(written, schema_keys(Routing), [str(path)], problems)
    if isinstance(rules := written.get("guards"), list):
        keys, place = schema_keys(RoutingRule), [str(path), "guards"]
        written["guards"] = [with_known_keys(rule, keys, place, problems) for rule in rules]
    raise_all(problems)
    earlier = {**base.model_dump(), "guards": []} if base else read_settings(SHIPPED_ROUTING)
    try:
        routing = Routing.model_validate(merge(earlier, written))
    except ValidationError as error:
        raise_all([f"{path}, {'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()])
    for rule in routing.guards:
        named = [("grade", name, scale.grades) for name in rule.grades or ()]
        named += [("flag", name, tuple(DOUBTS)) for name in rule.flags or ()]
        problems += [
            f"{path}: no such {kind} {did_you_mean(name, valid)}"
            for kind, name, valid in named
            if match_name(name, valid) not in valid
        ]
    raise_all(problems)
    return routing.model_copy(update={"guards": base.guards + routing.guards}) if base else routing
