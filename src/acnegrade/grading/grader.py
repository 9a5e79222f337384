"""The Python API: `Grader.load(bundle).grade(photos)`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from acnegrade.errors import NOTICE, UserError
from acnegrade.files import PHOTO_SUFFIXES, find_files
from acnegrade.grading.bundle import ROUTING_FILE, Bundle
from acnegrade.grading.examination import Examiner, Findings
from acnegrade.grading.flags import DOUBTS, REFUSALS
from acnegrade.grading.language_model import LanguageModel
from acnegrade.grading.routing import SHIPPED_ROUTING, Case, Routing, read_routing
from acnegrade.grading.verdict import Judge, Verdict
from acnegrade.runtime import DEVICES, Runtime, usable_cores
from acnegrade.store.cache import Cache

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Grade:
    image: str
    status: str  # graded, deferred, retake or unreadable
    grade: str | None  # None for the last two
    probabilities: dict[str, float]
    count: int | None
    plausible: tuple[str, ...]
    gate: float | None
    flags: tuple[str, ...]
    reason: str  # why it is not simply graded
    route: str  # retake, skin_care or clinician
    message: str
    wording: str  # fixed, or language_model
    notice: str = NOTICE


@dataclass(frozen=True)
class Assessed:
    """A grade with its evidence."""

    path: Path
    findings: Findings
    verdict: Verdict | None
    grade: Grade


class Grader:
    """Grades photos with a frozen bundle. Only `load` and `grade` are public."""

    def __init__(
        self,
        examiner: Examiner,
        routing: Routing,
        language_model: LanguageModel | None,
        cache: Path | None,
    ) -> None:
        self.examiner, self.routing, self.scale = examiner, routing, examiner.bundle.scale
        self.judge = Judge(examiner.bundle, examiner.folds)
        self._language_model, self._cache = language_model, cache

    @classmethod
    def load(
        cls,
        bundle: Location,
        *,
        fold: int | None = None,
        device: str = "auto",
        routing: Location | None = None,
        cache: Location | None = None,
    ) -> "Grader":
        """`fold` picks one of the ensemble. With a `cache` folder, a photo is computed once."""
        if device not in DEVICES:
            raise UserError(f"The device is auto, cpu or cuda, not `{device}`.")
        runtime = Runtime(Path(cache or os.devnull), device, usable_cores())
        its_routing = Path(routing) if routing else None
        return cls.of(Bundle.open(Path(bundle)), fold, runtime, its_routing, cached=bool(cache))

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        fold: int | None,
        runtime: Runtime,
        routing: Path | None = None,
        language_model: LanguageModel | None = None,
        cached: bool = True,
    ) -> "Grader":
        if bundle.recipe.privileged:
            raise UserError(
                f"{bundle.folder}: this model needs a rater's boxes, so it cannot grade new photos."
            )
        own = bundle.folder / ROUTING_FILE
        rules = read_routing(own if own.exists() else SHIPPED_ROUTING, bundle.scale)
        rules = read_routing(routing, bundle.scale, rules) if routing else rules
        return cls(
            Examiner(bundle, bundle.folds(fold), runtime),
            rules,
            language_model,
            runtime.cache if cached else None,
        )

    def grade(self, photos: Location | Iterable[Location]) -> list[Grade]:
        """A grade for each file, in order. A folder stands for the photos below it."""
        given = [photos] if isinstance(photos, str | os.PathLike) else photos
        return [each.grade for each in self.assess(photo_files(map(Path, given)))]

    def assess(self, paths: list[Path]) -> list[Assessed]:
        cache: Cache = self._cache or {}
        assessed = []
        for path, findings in zip(paths, self.examiner.examine(paths, cache), strict=True):
            verdict = self.judge.verdict(findings.readings) if findings.readings else None
            name = str(path).encode(errors="replace").decode()
            assessed.append(Assessed(path, findings, verdict, self.worded(name, findings, verdict)))
        return assessed

    def absent(self, path: Path) -> Assessed:
        findings = Findings("listed in the table, but not among the photos")
        return Assessed(path, findings, None, self.worded(str(path), findings, None))

    def worded(
        self, name: str, findings: Findings, verdict: Verdict | None, referred: bool = False
    ) -> Grade:
        case, names = self._case(findings, verdict), self.scale.grades
        allowed = ["clinician"] if referred else self.routing.allowed(case)
        advice = self._language_model and self._language_model.advise(case, allowed)
        route = advice[0] if advice else allowed[0]
        message = self.routing.message(case, route)
        if advice:
            # No words of a language model can talk someone out of a clinician or a retake.
            message = advice[1] if route == "skin_care" else f"{advice[1]} {message}"
        return Grade(
            image=name,
            status=case.status,
            grade=names[verdict.grade] if verdict else None,
            probabilities=dict(zip(names, verdict.probabilities.tolist(), strict=True))
            if verdict
            else {},
            count=verdict.count if verdict else None,
            plausible=tuple(names[grade] for grade in case.plausible),
            gate=verdict.gate if verdict else None,
            flags=tuple(case.flags) + ("synthetic",) * self.examiner.bundle.recipe.synthetic,
            reason=case.reason,
            route=route,
            message=f"{message} {NOTICE}",
            wording="language_model" if advice else "fixed",
        )

    def _case(self, findings: Findings, verdict: Verdict | None) -> Case:
        if findings.problem:
            return Case("unreadable", self.scale, reason=findings.problem)
        if verdict is None:
            reason = REFUSALS[findings.refusals[0]]
            return Case("retake", self.scale, flags=findings.refusals, reason=reason)
        flags = verdict.flags + ["wide_set"] * (len(verdict.plausible) > self.routing.widest_set)
        # A closed gate falls back on the global branch, unless that is the part that is in doubt.
        falls_back = self.examiner.bundle.closes_gate and "face" not in verdict.shifted
        borne = {"detector_at_cap", *["shift"] * falls_back}
        doubts = [DOUBTS[flag] for flag in flags if flag not in borne]
        return Case(
            "deferred" if doubts else "graded",
            self.scale,
            verdict.grade,
            float(verdict.probabilities.max()),
            verdict.plausible,
            flags,
            " and ".join(doubts),
        )


def photo_files(paths: Iterable[Path], without: Path | None = None) -> list[Path]:
    """Each file as named, and the photos below each folder, but for those in `without`."""
    files = []
    for path in paths:
        below = find_files(path, PHOTO_SUFFIXES) if path.is_dir() else [path]
        if without and path.is_dir():
            below = [file for file in below if not file.resolve().is_relative_to(without.resolve())]
        if not below:
            raise UserError(f"{path}: holds no photos ({', '.join(sorted(PHOTO_SUFFIXES))}).")
        files += below
    return files
