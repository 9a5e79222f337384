"""From photos to worded grades, with a frozen bundle. Every command that grades uses this."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from acnegrade.errors import NOTICE, UserError
from acnegrade.files import PHOTO_SUFFIXES, find_files, no_photos, without_our_pictures
from acnegrade.inference.bundle import ROUTING_FILE, Bundle
from acnegrade.inference.examination import InMemory, examine
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.grade import Grade
from acnegrade.inference.language_model import LanguageModel
from acnegrade.inference.routing import SHIPPED_ROUTING, read_routing
from acnegrade.inference.verdict import Verdict, reach_verdict
from acnegrade.methods.prediction import Prediction
from acnegrade.progress import warn
from acnegrade.runtime import Runtime
from acnegrade.store.output_folder import refuse_inside_bundle


class Assessed(NamedTuple):
    path: Path
    verdict: Verdict
    grade: Grade


class Assessor:
    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        fold: int | None = None,
        routing: Path | None = None,
        language_model: LanguageModel | None = None,
        cached: bool = True,
    ) -> None:
        if not bundle.exported and not find_spec("torch"):
            raise UserError(
                f"{bundle.folder}: needs torch, which is not installed. Ask for the folder that "
                "`acnegrade export` makes of it, or install the whole of acnegrade."
            )
        refuse_inside_bundle(runtime.cache)
        self.bundle, self.runtime, self.scale = bundle, runtime, bundle.scale
        self.folds = [FrozenFold(bundle, number, runtime) for number in bundle.folds(fold)]
        own = bundle.folder / ROUTING_FILE
        if not own.exists():
            warn(f"{own} is missing, so the usual routing rules stand in for the bundle's own.")
        rules = read_routing(own if own.exists() else SHIPPED_ROUTING, self.scale)
        self.routing = read_routing(routing, self.scale, rules) if routing else rules
        self.cache = runtime.cache if cached else None
        self._language_model = language_model

    def assess(self, paths: Sequence[Path | InMemory]) -> list[Assessed]:
        examined = examine(paths, self.folds, self.cache or {})
        assessed = []
        for path, (problem, refusals, predictions) in zip(paths, examined, strict=True):
            verdict = Verdict(problem, list(refusals))
            if predictions:
                verdict = self.verdict(predictions)
            name = str(path).encode(errors="replace").decode()
            assessed.append(
                Assessed(
                    Path(name) if isinstance(path, InMemory) else path,
                    verdict,
                    self.worded(name, verdict),
                )
            )
        return assessed

    def verdict(self, predictions: Sequence[Prediction]) -> Verdict:
        guards = [fold.guards for fold in self.folds]
        return reach_verdict(predictions, guards, self.bundle.site, self.bundle.falls_back)

    def worded(self, name: str, verdict: Verdict, referred: bool = False) -> Grade:
        case = self.routing.case(verdict, self.scale, self.bundle.falls_back)
        names = self.scale.grades
        allowed = ["clinician"] if referred else self.routing.allowed(case)
        advice = self._language_model and self._language_model.advise(case, allowed)
        route = advice[0] if advice else allowed[0]
        message = self.routing.message(case, route)
        if advice:
            # No words of a language model can talk someone out of a clinician or a retake.
            message = advice[1] if route == "skin_care" else f"{advice[1]} {message}"
        marks = ["synthetic"] if self.bundle.blueprint.synthetic else []
        return Grade(
            image=name,
            status=case.status,
            grade=None if verdict.grade is None else names[verdict.grade],
            probabilities=dict(zip(names, verdict.probabilities.tolist(), strict=False)),
            count=verdict.count,
            plausible=tuple(names[grade] for grade in verdict.plausible),
            score=verdict.score,
            typed_counts=verdict.typed_counts,
            gate=verdict.gate,
            flags=(*case.flags, *marks),
            reason=case.reason,
            route=route,
            message=f"{message} {NOTICE}",
            wording="language_model" if advice else "fixed",
        )


def open_automatic(folder: Path, fetched: Path | None = None) -> Bundle:
    if (bundle := Bundle.open(folder, fetched)).blueprint.privileged:
        raise UserError(f"{folder}: needs a rater's boxes, so it cannot grade new photos.")
    return bundle


def photo_files(paths: Iterable[Path]) -> list[Path]:
    """Each file as named, and the photos below each folder."""
    files = []
    for path in paths:
        if path.is_dir():
            if not (below := find_files(path, PHOTO_SUFFIXES)):
                raise no_photos(path)
        elif not (below := without_our_pictures([path])):
            raise UserError(
                f"{path}: is a picture that acnegrade made, and not a patient's photo. Leave it "
                "out, or name the folder of your photos, where such pictures are skipped."
            )
        files += below
    return files
