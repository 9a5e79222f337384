"""A table of each count's probabilities, from the scale's limits or from boosted trees."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from acnegrade.dtypes import Floats, Integers
from acnegrade.methods.counts.spec import CountRule, CountTrees
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.model import Model
from acnegrade.methods.prediction import Prediction
from acnegrade.store.records import read_record, write_record


class CountModel(Model[CountRule | CountTrees]):
    table: Floats  # the probabilities for each count; the last row serves all higher counts

    def fit(self, fold: Fold, features: Features) -> None:
        if isinstance(self.spec, CountRule):
            assert self.scale.count_limits
            counts = range(self.scale.count_limits[-1] + 2)
            self.table = np.array([self.scale.prior(n, self.spec.prior_smoothing) for n in counts])
        else:
            training = fold.photos("train")
            found = [len(boxes) for boxes in features.of(training).boxes]
            self.table = boosted_table(found, fold.grades(training), len(self.scale.grades))

    def save(self, path: Path) -> None:
        write_record(path, "count_table", {"probabilities": self.table.tolist()})

    def load(self, path: Path) -> None:
        self.table = np.array(read_record(path, "count_table")["probabilities"])

    def predict(self, features: Features) -> Iterator[Prediction]:
        for photo, boxes in zip(features.photos, features.boxes, strict=True):
            yield Prediction(photo, self.table[min(len(boxes), len(self.table) - 1)])


def boosted_table(counts: Sequence[int], grades: Integers, size: int) -> Floats:
    from sklearn.ensemble import GradientBoostingClassifier

    table, present = np.zeros((max(counts) + 1, size)), np.unique(grades)
    table[:, present] = 1
    if len(present) > 1:
        trees = GradientBoostingClassifier(n_estimators=50, max_depth=2, random_state=0)
        trees.fit(np.array(counts)[:, None], grades)
        table[:, present] = trees.predict_proba(np.arange(len(table))[:, None])
    return table
