"""What `acnegrade evaluate` knows beyond a cohort's results: the bundles, and what they skipped."""

from collections.abc import Mapping
from dataclasses import dataclass

from acnegrade.report.results import CohortResults
from acnegrade.report.written_card import WrittenCard
from acnegrade.store.records import Record


@dataclass(frozen=True)
class BundleResults(CohortResults):
    cards: Mapping[str, WrittenCard]
    outcomes: Mapping[str, Record]  # each bundle's refusals, deferrals and training photos
    untested: Mapping[str, str]  # the graded photos that are not scored, each with the reason

    @property
    def marked(self) -> bool:
        return any(outcome["synthetic"] for outcome in self.outcomes.values())
