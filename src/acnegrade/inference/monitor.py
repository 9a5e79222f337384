"""The shift monitor, which is out-of-distribution detection on a photo's embeddings and boxes.

Many lesions change every signal, and are no shift. So each signal is judged against its trend with
the burden: log(1 + count), or for a model with no detector, the expected grade.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import NormalDist

import numpy as np
from safetensors.numpy import load_file, save

from acnegrade.boxes import Boxes
from acnegrade.dtypes import Floats, Integers
from acnegrade.methods.features import Features
from acnegrade.store.records import Record

BOX_SIGNALS = ("confidence_spread", "box_density", "lesion_scale")
FEWEST_BOXES = 4
MOST_AXES = 64
PHOTOS_PER_AXIS = 8  # so that no axis stands for one person
FEWEST_PHOTOS = 10
BOXES_SHARE = 0.3  # of the false alarms that are allowed; the embeddings get the rest
WORSENED_SHARE = 0.25  # of them, where a model has learnt to bear worsened views


def box_signals(boxes: Boxes) -> list[float]:
    """Return the log of each signal, or NaN for too few boxes. Corners run from 0 to 1."""
    if len(boxes) < FEWEST_BOXES:
        return [math.nan] * len(BOX_SIGNALS)
    area = boxes.centres.std(axis=0).prod() + 1e-4
    values = boxes.confidence.std() + 1e-2, len(boxes) / area, boxes.typical_side
    return [math.log(value or math.nan) for value in values]


@dataclass(frozen=True)
class LowRankGaussian:
    """A Gaussian over embeddings: some main axes, and one variance for all other directions."""

    centre: Floats  # (width,)
    spread: Floats  # (width,)
    axes: Floats  # (axes, width)
    variances: Floats  # (axes + 1,)

    @classmethod
    def fit(cls, embeddings: Floats) -> "LowRankGaussian":
        centre, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
        spread = spread + 0.1 * spread.mean() + 1e-6
        _, lengths, axes = np.linalg.svd((embeddings - centre) / spread, full_matrices=False)
        kept = min(MOST_AXES, len(embeddings) // PHOTOS_PER_AXIS, len(centre) // 2)
        variances = lengths**2 / len(embeddings)
        rest = variances[kept:].sum() / (len(centre) - kept)
        return cls(centre, spread, axes[:kept].copy(), np.append(variances[:kept], rest) + 1e-6)

    def distance(self, embeddings: Floats) -> Floats:
        """Return the log of the squared Mahalanobis distance: (photos,)."""
        scaled = (embeddings - self.centre) / self.spread
        along = (scaled @ self.axes.T) ** 2
        rest = ((scaled**2).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        return np.asarray(np.log1p((np.column_stack([along, rest]) / self.variances).sum(axis=1)))


@dataclass(frozen=True)
class Trend:
    """A signal's usual value and scatter as lines on the burden, and its limit for a shift."""

    usual: list[float]  # slope and intercept, on the burden
    scatter: list[float]  # the same, for the mean absolute deviation
    burdens: list[float]  # the range that it was fitted on
    limit: float
    both_sides: bool

    @classmethod
    def fit(cls, values: Floats, burden: Floats, share: float, both_sides: bool) -> "Trend":
        """Fit it so that `share` of photos like these will be over the limit."""
        usual = _fit_line(burden, values)
        deviations = np.abs(values - np.polyval(usual, burden))
        scatter, burdens = _fit_line(burden, deviations), [float(burden.min()), float(burden.max())]
        if np.polyval(scatter, burdens).min() < deviations.mean() / 3:
            scatter = [0.0, float(deviations.mean())]
        excess = np.sort(cls(usual, scatter, burdens, 1.0, both_sides).excess(values, burden))
        rank = math.ceil((1 - share) * (len(values) + 1))
        # Too few photos do not reach that far into the tail, so a normal one stands in for it.
        normal = math.sqrt(math.pi / 2) * NormalDist().inv_cdf(1 - share / (1 + both_sides))
        limit = excess[rank - 1] if rank <= len(values) else max(excess[-1], normal)
        return cls(usual, scatter, burdens, max(float(limit), 1.0), both_sides)

    def excess(self, values: Floats, burden: Floats) -> Floats:
        """Return each deviation in units of the limit: over 1 is a shift, and NaN gives 0."""
        within = burden.clip(self.burdens[0], self.burdens[1])
        away = (values - np.polyval(self.usual, within)) / (np.polyval(self.scatter, within) + 1e-6)
        return np.nan_to_num(np.abs(away) if self.both_sides else away) / self.limit


@dataclass(frozen=True)
class Signals:
    """What the shift monitor watches, with a row for each photo."""

    burden: Floats
    embeddings: Mapping[str, Floats]
    boxes: Mapping[str, Floats]
    worsened: Mapping[str, Floats] = field(default_factory=dict)  # (photos, views, width)

    @classmethod
    def from_features(cls, features: Features) -> "Signals":
        burden, embeddings, boxes = np.zeros(len(features.photos)), {}, {}
        if "faces" in features.stores:
            embeddings["face"] = features.faces[:, 0].astype(float)
        if "density" in features.stores:
            embeddings["tokens"] = features.array("density", "embedding").astype(float)
        if features.lesions is not None:
            burden = np.log1p([len(boxes) for boxes in features.boxes])
            if features.learnt == "boxes":
                signals = np.array([box_signals(boxes) for boxes in features.box_shares])
                boxes = dict(zip(BOX_SIGNALS, signals.T, strict=True))
        elif "global_head" in features.stores:
            probabilities = features.mean_global_probabilities
            burden = probabilities @ np.arange(probabilities.shape[1])
        if "worsened_embeddings" not in features.stores.get("density", ()):
            return cls(burden, embeddings, boxes)
        worsened = features.array("density", "worsened_embeddings").astype(float)
        return cls(burden, embeddings, boxes, {"tokens": worsened})

    def views(self, name: str) -> Floats:
        """Return an embedding in each view, the plain one first: (photos, views, width)."""
        plain = self.embeddings[name][:, None]
        return np.hstack([plain, self.worsened[name]]) if name in self.worsened else plain

    @classmethod
    def joined(cls, parts: Sequence["Signals"]) -> "Signals":
        def stacked(values: Sequence[Mapping[str, Floats]]) -> dict[str, Floats]:
            return {name: np.concatenate([row[name] for row in values]) for name in values[0]}

        return cls(
            np.concatenate([part.burden for part in parts]),
            stacked([part.embeddings for part in parts]),
            stacked([part.boxes for part in parts]),
            stacked([part.worsened for part in parts]),
        )


@dataclass(frozen=True)
class ShiftMonitor:
    gaussians: dict[str, LowRankGaussian]
    trends: dict[str, Trend]

    @classmethod
    def fit(cls, signals: Signals, folds: Integers, share: float) -> "ShiftMonitor":
        """Fit it to flag `share` of photos like these. A photo's distance is taken from the
        Gaussian of the other `folds`, as a new one's is."""
        gaussians, trends = {}, {}

        def watch(name: str, values: Floats, burden: Floats, part: float) -> None:
            if (known := np.isfinite(values)).sum() >= FEWEST_PHOTOS:
                both_sides = name in signals.boxes
                trends[name] = Trend.fit(values[known], burden[known], share * part, both_sides)

        for name, values in signals.boxes.items():
            watch(name, values, signals.burden, BOXES_SHARE / len(BOX_SIGNALS))
        for name in signals.embeddings if len(set(folds)) > 1 else ():
            _, views, width = (by_view := signals.views(name)).shape
            embeddings, their_folds = by_view.reshape(-1, width), folds.repeat(views)
            gaussians[name], distances = LowRankGaussian.fit(embeddings), np.empty(len(embeddings))
            for held in (their_folds == fold for fold in np.unique(folds)):
                distances[held] = LowRankGaussian.fit(embeddings[~held]).distance(embeddings[held])
            if views == 1:
                watch(name, distances, signals.burden, (1 - BOXES_SHARE) / len(signals.embeddings))
            else:  # a trend would be strictest with clear skin, whose grade is least in doubt
                watch(name, distances, np.zeros_like(distances), WORSENED_SHARE)
        return cls(gaussians, trends)

    def excess(self, signals: Signals) -> dict[str, Floats]:
        values = {
            name: gaussian.distance(signals.embeddings[name])
            for name, gaussian in self.gaussians.items()
        }
        values |= signals.boxes
        return {
            name: trend.excess(values[name], signals.burden) for name, trend in self.trends.items()
        }

    def save(self, path: Path) -> Record:
        """Write the gaussians, and return the rest."""
        tensors = {
            f"{name}/{part}": np.ascontiguousarray(values, np.float32)
            for name, gaussian in self.gaussians.items()
            for part, values in vars(gaussian).items()
        }
        path.write_bytes(save(tensors))
        return {name: asdict(trend) for name, trend in self.trends.items()}

    @classmethod
    def load(cls, path: Path, trends: Record) -> "ShiftMonitor":
        parts: dict[str, dict[str, Floats]] = {}
        for key, values in load_file(path).items():
            name, _, part = key.partition("/")
            parts.setdefault(name, {})[part] = values.astype(float)
        gaussians = {name: LowRankGaussian(**fields) for name, fields in parts.items()}
        return cls(gaussians, {name: Trend(**trend) for name, trend in trends.items()})


def _fit_line(x: Floats, y: Floats) -> list[float]:
    slope = ((x - x.mean()) * y).mean() / (x.var() + 1e-6)
    return [float(slope), float(y.mean() - slope * x.mean())]
