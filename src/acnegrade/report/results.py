"""What a report knows of one cohort, whether a study trained its models or bundles brought them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from acnegrade.config.schema import Cohort
from acnegrade.methods.spec import Method
from acnegrade.scale import Scale
from acnegrade.store.records import Record, read_record
from acnegrade.store.tables import read_frame
from acnegrade.workflow.paths import RESULTS


@dataclass(frozen=True)
class CohortResults:
    """Every report has the cohort's intake, labels, audit, statistics and guard scores.
    What only training gives is empty here, and `StudyResults` fills it in. Without training,
    the audit has no folds, and the statistics have no validation."""

    folder: Path  # laid out as workflow/paths.py says
    name: str
    cohorts: Mapping[str, Cohort]  # the settings of this one, and of those that it transfers to
    scale: Scale
    models: Mapping[str, Method]  # without the ablations; none if the cohort is only audited
    coverage: float  # that the bundles' sets of plausible grades aim at

    def path(self, kind: str, **names: object) -> Path:
        return self.folder / RESULTS[kind].path.format(cohort=self.name, **names)

    def record(self, kind: str, stored_as: str | None = None, **names: object) -> Record:
        return read_record(self.path(kind, **names), stored_as or kind)

    def frame(self, kind: str, **names: object) -> pl.DataFrame:
        return read_frame(self.path(kind, **names), kind)

    @property
    def cohort(self) -> Cohort:
        return self.cohorts[self.name]

    @property
    def synthetic(self) -> bool:
        return self.cohort.synthetic

    @property
    def marked(self) -> bool:
        """Whether its tables and figures must say that they rest on synthetic photos."""
        return self.synthetic

    @property
    def grades(self) -> tuple[str, ...]:
        return self.scale.grades

    @cached_property
    def intake(self) -> Record:
        return self.record("intake")

    @cached_property
    def audit(self) -> Record:
        return self.record("audit")

    @cached_property
    def statistics(self) -> Record:
        return self.record("statistics")

    @cached_property
    def ranking(self) -> list[str]:
        """Automatic models first, by their accuracy on validation. Where there is none, or other
        folds test its photos, nothing may choose, and the given order stands."""
        validation = self.statistics["validation"]

        def rank(name: str) -> tuple[bool, float]:
            privileged = name in self.statistics["privileged"]
            if not validation or validation["tested_in_other_folds"]:
                return privileged, 0
            return privileged, -validation["models"][name]["metrics"]["accuracy"]["value"]

        return sorted(self.models, key=rank)

    @property
    def leader(self) -> str:
        """The model that the report is about."""
        return str((self.statistics["primary"] or self.ranking)[0])

    @property
    def plotted(self) -> list[str]:
        """The models that get plots of their own: the leader, and its first automatic rival."""
        rivals = (name for name in self.ranking if name not in self.statistics["privileged"])
        names = dict.fromkeys([self.leader, *(self.statistics["primary"] or ()), *rivals])
        return list(names)[:2]

    def guards(self, kind: str, **names: object) -> dict[str, Record]:
        """Return the guards' scores by model and stress."""
        return dict(self.record(kind, "guard_scores", **names)["models"])

    @cached_property
    def registration(self) -> Record:
        return {"fits": [], "common": []}

    @cached_property
    def masks(self) -> dict[str, pl.DataFrame]:
        return {}

    @cached_property
    def transfers(self) -> dict[str, Record]:
        """The statistics on each other cohort."""
        return {}

    @cached_property
    def stressed(self) -> dict[str, Record]:
        """The guards' scores by model and stress, if the report is to show them."""
        return {}

    def from_methods(self, part: str, ablations: bool = True) -> Iterator[Any]:
        """What the function of this name yields in each method's own report.py, if it has one."""
        yield from ()
