"""Where a photo's owner is sent. The rules are data, but for the three that protect patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, ValidationError

from acnegrade.errors import raise_all
from acnegrade.inference.guards import DOUBTS, REFUSALS
from acnegrade.inference.verdict import Verdict
from acnegrade.scale import Scale, first_severe
from acnegrade.settings import (
    AnyCase,
    ProperShare,
    Settings,
    Share,
    Text,
    known_name,
    merge,
    nearest,
    read_settings,
    schema_keys,
    with_known_keys,
)
from acnegrade.store.records import check_stamp

SHIPPED_ROUTING = Path(__file__).with_name("routing.yaml")

Route = Annotated[Literal["retake", "skin_care", "clinician"], AnyCase]


@dataclass(frozen=True)
class Case:
    """What routing may know of a photo or a visit."""

    status: str
    scale: Scale
    grade: int | None = None
    confidence: float = 0
    plausible: Sequence[int] = ()
    flags: Sequence[str] = ()
    reason: str = ""
    rank_among_severe: float = 0

    def is_severe(self, grade: int) -> bool:
        return grade >= first_severe(len(self.scale.grades))


class RoutingRule(Settings):
    allow: Annotated[tuple[Route, ...], Field(min_length=1)]
    grades: tuple[Text, ...] | None = None
    flags: tuple[Annotated[Text, AnyCase], ...] | None = None
    confidence_below: Share | None = None
    may_be_severe: bool | None = None

    def applies(self, case: Case) -> bool:
        named = [known_name(name, case.scale.grades) for name in self.grades or case.scale.grades]
        return (
            case.scale.grades[case.grade or 0] in named
            and (self.flags is None or not set(self.flags).isdisjoint(case.flags))
            and (self.confidence_below is None or case.confidence < self.confidence_below)
            and self.may_be_severe in (None, any(map(case.is_severe, case.plausible)))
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

    def case(self, verdict: Verdict, scale: Scale, falls_back: bool) -> Case:
        """`falls_back`: under a shift, the model gives its global head's answer."""
        if verdict.problem:
            return Case("unreadable", scale, reason=verdict.problem)
        if verdict.grade is None:
            return Case("retake", scale, flags=verdict.flags, reason=REFUSALS[verdict.flags[0]])
        wide = len(verdict.plausible) > self.widest_set
        flags, borne = [*verdict.flags, "wide_set"] if wide else verdict.flags, {"detector_at_cap"}
        if falls_back and "face" not in verdict.shifted:  # or the global head is in doubt too
            borne.add("shift")
        reason = " and ".join(DOUBTS[flag] for flag in flags if flag not in borne)
        status, confidence = "deferred" if reason else "graded", float(verdict.probabilities.max())
        grade, rank = verdict.grade, verdict.rank_among_severe
        return Case(status, scale, grade, confidence, verdict.plausible, flags, reason, rank)

    def allowed(self, case: Case) -> list[str]:
        """The first is the default."""
        if case.grade is None:
            return ["retake"]
        if case.status == "deferred" or case.is_severe(case.grade):
            return ["clinician"]
        if case.rank_among_severe > 1 - self.sensitivity + 1e-9:
            return ["clinician"]
        routes: list[str] | None = None
        for rule in self.guards:
            if rule.applies(case):
                routes = [route for route in rule.allow if routes is None or route in routes]
        return ["skin_care", "clinician"] if routes is None else routes or ["clinician"]

    def message(self, case: Case, route: str) -> str:
        text: str = getattr(self.messages, route if case.status == "graded" else case.status)
        grade = "unknown" if case.grade is None else case.scale.grades[case.grade]
        reason = case.reason or "the model is unsure"
        return text.replace("{reason}", reason).replace("{grade}", grade)


def read_routing(path: Path, scale: Scale, base: Routing | None = None) -> Routing:
    """A YAML or JSON file. What it leaves out is as in `base`, or as shipped. The rules of `base`
    stay, so that adding a rule drops none."""
    written, problems = read_settings(path), list[str]()
    if "format" in written:
        check_stamp(path, "routing", written)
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
            f"{path}: no such {kind} {nearest(name, valid)}"
            for kind, name, valid in named
            if known_name(name, valid) not in valid
        ]
    raise_all(problems)
    return routing.model_copy(update={"guards": base.guards + routing.guards}) if base else routing
