"""Each visit against its subject's baseline, on the views that both have."""

from dataclasses import dataclass, field
from datetime import datetime

from acnegrade.grading.assessor import Assessor
from acnegrade.grading.grade import Grade
from acnegrade.grading.retest import Retest, grade_amounts
from acnegrade.grading.visits import Visit, joined
from acnegrade.treatment.timeline import Timeline


@dataclass(frozen=True)
class Step:
    """A visit, with what can be said of its change."""

    visit: Visit
    date: datetime | None
    day: int | None  # from the baseline
    caveats: list[str]
    compared: list[str] = field(default_factory=list)  # the views
    pair: tuple[Grade, Grade] | None = None  # the baseline and the visit, on those views

    @property
    def is_judged(self) -> bool:
        """A deferred answer must not be relied on, so neither must its change."""
        return self.pair is not None and {visit.status for visit in self.pair} == {"graded"}

    def changes(self, name: str, retest: Retest | None) -> dict[str, object]:
        """Return the change in a count or in the score."""
        before, after = (
            (grade_amounts(g).get(name) for g in self.pair) if self.pair else (None, None)
        )
        change = percent = error = beyond = None
        if before is not None and after is not None:
            change = round(after - before, 6)
            percent = round(100 * change / before, 1) if before else None
            if retest and self.is_judged and name in retest.limits:
                error = round(retest.error(name, before, after), 1 if name != "score" else 6)
                beyond = abs(change) > error
        cells = {"change": change, "percent_change": percent, "retest_error": error}
        return {f"{key}_{name}": value for key, value in {**cells, "beyond_retest": beyond}.items()}


def step_from_baseline(
    visit: Visit, baseline: Visit | None, timeline: Timeline, assessor: Assessor
) -> Step:
    date, start = timeline.dates.get(visit.visit), timeline.dates.get(timeline.baseline or "")
    day = (date.date() - start.date()).days if date and start else None
    caveats = list(visit.caveats)
    if baseline is None:
        why = "The order of the visits is not known." if timeline.doubt else "No single baseline."
        return Step(visit, date, day, [*caveats, why])
    if visit is baseline or not (visit.views and baseline.views):
        return Step(visit, date, day, caveats)
    common = [view for view in visit.views if view in baseline.views]
    is_whole = len(common) == visit.photos == baseline.photos
    if is_whole:
        pair = baseline.grade, visit.grade
    elif common := [view for view in common if view.name]:
        before, after = (
            joined([end.views[v] for v in common], assessor) for end in (baseline, visit)
        )
        pair = before, after
        caveats.append(f"The change is for {', '.join(view.name for view in common)} alone.")
    else:
        why = "No named view is in both this visit and the baseline, so no change is given."
        return Step(visit, date, day, [*caveats, why])
    return Step(visit, date, day, caveats, [view.name for view in common], pair)
