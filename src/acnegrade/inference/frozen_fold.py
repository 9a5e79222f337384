"""One fold of a bundle: from photos to their features, and through the method's own `predict`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import Photo
from acnegrade.detectors.model import Finder, Found, Search, Tokens, create_finder
from acnegrade.dtypes import Float32Array
from acnegrade.features.augmentation import View
from acnegrade.features.embeddings import face_embeddings, face_image, lesion_sets
from acnegrade.features.framing import FaceFinder, crop_photos
from acnegrade.features.masks import cached_masks, compute_mask, has_little_skin, mask_recipe
from acnegrade.features.quality import cached_quality
from acnegrade.features.region_finder import RegionFinder, Survey
from acnegrade.features.regions import RegionMap
from acnegrade.features.tokens import GridEncoder
from acnegrade.features.training_views import TrainingView
from acnegrade.features.window import Frame, Window, mean_token
from acnegrade.inference.bundle import (
    DETECTOR_FOLDER,
    GLOBAL_HEADS_FILE,
    Bundle,
    FrozenEncoder,
    load_encoder,
)
from acnegrade.inference.guards import (
    LEAST_SHARPNESS,
    LEAST_SHARPNESS_AUGMENTED,
    FoldGuards,
    face_refusals,
    photo_refusals,
)
from acnegrade.inference.monitor import Signals
from acnegrade.methods.features import Features
from acnegrade.methods.global_head.model import GlobalHeads
from acnegrade.methods.model import Model, create_model
from acnegrade.methods.prediction import Prediction, add_counts_and_flags, average_seeds
from acnegrade.progress import warn
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import InMemoryArrays
from acnegrade.store.cache import Cache, RecordSegments, cached, photo_key
from acnegrade.store.records import Record

MOSTLY_SKIN, ONLY_SKIN = 0.6, 0.93  # shares of a photo, by its colour

_tell_once = lru_cache(warn)


class FrozenFold:
    """One fold's trained networks and guards.

    The networks are loaded on first use, so a run with no new photo needs no torch."""

    inner_fold = SEEN_BY_ALL  # whose photos its detector's weights must not have seen

    def __init__(self, bundle: Bundle, number: int, runtime: Runtime) -> None:
        if lacking := [name for name in bundle.config.precisions if not runtime.supports(name)]:
            _tell_once(f"this machine lacks {lacking[0]}, so {bundle.folder} is run in fp32.")
            bundle = bundle.in_precision("fp32", instead_of=lacking[0])
        self.bundle, self.number, self.runtime = bundle, number, runtime
        self.checked = False  # against its probe
        self._config, self._files = bundle.config, bundle.fold_files(number)
        self.guards = FoldGuards.load(self._files)

    def predict(
        self, photos: Sequence[Photo], cache: Cache, given: Mapping[str, Boxes] | None = None
    ) -> list[Prediction]:
        """Predict for each photo. `given` are a rater's boxes by photo, for a privileged model."""
        found = [Found(given[p.photo]) for p in photos] if given else self.find(photos, cache)
        features = self.features(photos, cache, found)
        by_photo: dict[str, list[Prediction]] = {photo: [] for photo in features.photos}
        for prediction in add_counts_and_flags(self.model.predict(features), features):
            by_photo[prediction.photo].append(prediction)
        excess = self.guards.monitor.excess(Signals.from_features(features))
        evidence: dict[str, Any] = {"size": [(photo.width, photo.height) for photo in photos]}
        if "global_head" in features.stores and features.lesions is not None:
            evidence["global_probabilities"] = features.mean_global_probabilities
        if "density" in features.stores:
            evidence["density"] = features.array("density", "density")
        if frames := self.frames(photos, cache):
            evidence["frame"] = [frames[photo] for photo in photos]
        return [
            replace(
                average_seeds(by_seed),
                excess={name: float(values[row]) for name, values in excess.items()},
                **{name: values[row] for name, values in evidence.items()},
            )
            for row, by_seed in enumerate(by_photo.values())
        ]

    def count(self, photo: Photo, cache: Cache) -> float:
        """Return a photo's count, or its map's sum if the detector learnt only grades. This spares
        the encoders that only a grade needs."""
        inputs, [found] = self._config.method.inputs(), self.find([photo], cache)
        if self.learnt == "grades" and found.density is not None:
            return float(found.density.sum())
        if inputs.lesions and (inputs.faces or inputs.patches):
            return len(found.boxes.ranked(inputs.lesions.confidence))
        return self.predict([photo], cache)[0].count or 0

    def refusals(self, photo: Photo, cache: Cache) -> list[str]:
        """Return the flags that refuse a photo."""
        return self.refusals_by_photo([photo], cache)[photo]

    def refusals_by_photo(self, photos: Sequence[Photo], cache: Cache) -> dict[Photo, list[str]]:
        """Where a face is found, only its square is judged, and otherwise the whole photo."""
        sharpness = LEAST_SHARPNESS_AUGMENTED if self._config.worsened_views else LEAST_SHARPNESS
        frames = self.frames(photos, cache)
        windows = {photo: frame.window for photo, frame in frames.items() if frame.faces}

        def judge(photo: Photo) -> Record:
            return {"flags": face_refusals(photo.image(), windows[photo], sharpness)}

        items = [(photo_key(photo.sha256, window), photo) for photo, window in windows.items()]
        compute = partial(self.runtime.prefetch, judge)
        records = cached(cache, "refusals", sharpness, RecordSegments(), items, compute)
        refused = {photo: record["flags"] for photo, record in zip(windows, records, strict=True)}
        others = [photo for photo in photos if photo not in windows]
        for photo, quality in zip(others, cached_quality(others, self.runtime, cache), strict=True):
            flags = photo_refusals(quality, photo.width, photo.height, sharpness)
            refused[photo] = [*(f for f in flags if f != "no_skin"), "no_face"] if frames else flags
        return refused

    def observe(
        self, photos: Sequence[Photo], cache: Cache, drawn: Mapping[str, Boxes] = {}
    ) -> Signals:
        """Return the signals that a shift monitor is fitted on. The `drawn` boxes give grafts."""
        seen = Signals.from_features(self.features(photos, cache, self.find(photos, cache)))
        if not (views := range(1, self._config.worsened_views + 1)):
            return seen
        frames = self.frames(photos, cache)

        def means(frozen: FrozenEncoder, view: int) -> list[Float32Array]:
            crops = crop_photos(photos, frames, frozen.size)
            grids = self.grid_encoder(frozen).encode(
                [TrainingView.from_crop(c, view, drawn.get(c.photo)) for c in crops], cache
            )
            return [mean_token(grid, bool(frames)) for grid in grids]

        by_view = [
            np.hstack([means(encoder, view) for encoder in self._config.dense]) for view in views
        ]
        return replace(seen, worsened={"tokens": np.stack(by_view, axis=1).astype(float)})

    def together(self, views: Sequence[Prediction]) -> Sequence[Prediction]:
        """Join the predictions for one visit's views, as the model does."""
        return views if views[0].score is None else self.model.together(views)

    def features(self, photos: Sequence[Photo], cache: Cache, found: Sequence[Found]) -> Features:
        """Compute the method's inputs. The stages' own functions give a study's very rows."""
        inputs, detector = self._config.method.inputs(), self._config.detector
        max_boxes = detector.max_boxes if detector else None
        names, stores = [photo.photo for photo in photos], dict[str, InMemoryArrays]()
        features = Features(names, {p.photo: (p.width, p.height) for p in photos}, stores)
        if inputs.faces:
            stores["faces"] = self._faces(photos, cache)
        if inputs.global_head:
            rows = self.global_heads.rows(features.faces)
            stores["global_head"] = InMemoryArrays(names, rows, seeds=self.global_heads.seeds)
        if inputs.lesions is None:
            return features
        if detector and detector.maps:
            stores["density"] = InMemoryArrays(
                names, (detection.density_row() for detection in found)
            )
        lesions = {
            n: f.boxes.ranked(inputs.lesions.confidence) for n, f in zip(names, found, strict=True)
        }
        if inputs.patches and self._config.patch:
            encoder = load_encoder(self.bundle, self._config.patch, self.runtime)
            boxes, views = {p: lesions[p.photo] for p in photos}, {p: [View()] for p in photos}
            rows = lesion_sets(boxes, views, inputs.patches.most, encoder, cache)
            stores["patches"] = InMemoryArrays(names, rows)
        learnt, types = self.learnt, self._finder.types if detector else ()
        return replace(features, lesions=lesions, max_boxes=max_boxes, learnt=learnt, types=types)

    def _faces(self, photos: Sequence[Photo], cache: Cache) -> InMemoryArrays:
        mask, face, runtime = self._config.mask, self._config.face, self.runtime
        assert mask is not None
        assert face is not None
        encoder, plain = load_encoder(self.bundle, face, runtime), [(p, View()) for p in photos]
        faces = face_embeddings(
            plain, lambda p: compute_mask(p, mask), mask_recipe(mask), encoder, cache
        )
        rows = (
            {"embedding": embedding[None], "little_skin": np.asarray(has_little_skin(skin, mask))}
            for embedding, skin in zip(
                faces, cached_masks(photos, mask, runtime, cache), strict=True
            )
        )
        return InMemoryArrays([photo.photo for photo in photos], rows)

    def find(self, photos: Sequence[Photo], cache: Cache, one_tile: bool = False) -> list[Found]:
        """Detect lesions. With `one_tile`, a photo is one tile, which then fills its grid."""

        def tokens(frozen: FrozenEncoder) -> Tokens:
            grids = self.grid_encoder(frozen, one_tile)
            across = frozen.size // grids.side

            def encode(batch: Sequence[Photo]) -> Iterator[NDArray[np.float16]]:
                shots = crop_photos(batch, frames, grids.side)
                return (np.tile(grid, (across, across, 1)) for grid in grids.encode(shots, cache))

            return Tokens(grids.recipe, encode)

        if self._config.detector is None:
            return []
        grids = {frozen.name: tokens(frozen) for frozen in self._config.dense}
        frames = {} if one_tile else self.frames(photos, cache)
        search = Search(photos, self._config.lesion_size, grids, cache, frames)
        return list(self._finder.find(search))

    def grid_encoder(self, frozen: FrozenEncoder, one_tile: bool = False) -> GridEncoder:
        encoder = load_encoder(self.bundle, frozen, self.runtime)
        side = encoder.size if one_tile else frozen.size
        return GridEncoder(encoder, side, frozen.layers, frozen.skip_skinless)

    def frames(self, photos: Sequence[Photo], cache: Cache) -> dict[Photo, Frame]:
        """Find each photo's face. The result is empty for a bundle without a face finder.

        A close-up is taken whole, as the finder sees no face in it, or one in some part of it."""
        if self.face_finder is None:
            return {}
        frames = dict(zip(photos, self.face_finder.frames(photos, cache), strict=True))
        unsure = [
            p for p, (window, faces, _) in frames.items() if faces != 1 or window != _whole(p)
        ]
        qualities = cached_quality(unsure, self.runtime, cache) if self.region_finder else ()
        for photo, quality in zip(unsure, qualities, strict=False):
            whole = frames[photo]._replace(window=_whole(photo))
            if quality["skin"] > MOSTLY_SKIN and self.survey(photo, cache, whole).is_close_up:
                frames[photo] = Frame(whole.window, 1, 1)
        return frames

    def survey(self, photo: Photo, cache: Cache, frame: Frame | None = None) -> Survey:
        """Find the regions in a photo's frame, and tell whether it is a close-up. Bare skin gives
        the region finder nothing to go by, so there its colour and the face finder decide."""
        if (finder := self.region_finder) is None:
            return Survey(None, False)
        window, faces, _ = frame or self.frames([photo], cache)[photo]

        def compute(_: list[Photo]) -> Iterator[Record]:
            regions, is_close_up = finder.survey(photo.image(), window)
            yield {"regions": regions and regions.to_json(), "is_close_up": is_close_up}

        recipe = [finder.encoder.recipe, self.bundle.hashes("encoders/")]
        items = [(photo_key(photo.sha256, window), photo)]
        [row] = cached(cache, "regions", recipe, RecordSegments(), items, compute)
        if row["regions"]:
            return Survey(RegionMap.from_json(row["regions"]), row["is_close_up"])
        [quality] = cached_quality([photo], self.runtime, cache)
        return Survey(None, row["is_close_up"] or (faces > 0 and quality["skin"] > ONLY_SKIN))

    @property
    def learnt(self) -> Learnt:
        return self._finder.learnt if self._config.detector else "boxes"

    @cached_property
    def face_finder(self) -> FaceFinder | None:
        if (frozen := self._config.finder) is None:
            return None
        encoder = load_encoder(self.bundle, frozen, self.runtime)
        return FaceFinder(encoder, frozen.layers, frozen.weights)

    @cached_property
    def region_finder(self) -> RegionFinder | None:
        head = self.bundle.regions_file
        return RegionFinder(self.face_finder.encoder, head) if head and self.face_finder else None

    @cached_property
    def _finder(self) -> Finder[Any]:
        assert self._config.detector is not None
        finder = create_finder(self._config.detector, self.runtime)
        identity = self.bundle.manifest["detectors"].get(str(self.number), "")
        finder.load(self.bundle.fold_files(self.number, DETECTOR_FOLDER), identity, self.inner_fold)
        return finder

    @cached_property
    def global_heads(self) -> GlobalHeads:
        return GlobalHeads(self._files[GLOBAL_HEADS_FILE], self.runtime)

    @cached_property
    def model(self) -> Model[Any]:
        method = self._config.method
        fitted = self._files[method.fitted_file] if method.fitted_file else None
        return create_model(method, self._config.scale, self.runtime, fitted)


def _whole(photo: Photo) -> Window:
    return Window.square(np.zeros(2), max(photo.width, photo.height), photo.width, photo.height)


def activation_map(photo: Photo, folds: Sequence[FrozenFold]) -> Float32Array | None:
    """Map where in a photo the global head finds its reasons for the grade that it prefers."""
    bundle, runtime = folds[0].bundle, folds[0].runtime
    mask, face = bundle.config.mask, bundle.config.face
    assert mask is not None
    assert face is not None
    heads = [fold.global_heads for fold in folds]

    def slope_at(embedding: Float32Array) -> Float32Array:
        probabilities = np.mean([head.probabilities(embedding) for head in heads], axis=0)
        towards = (probabilities == probabilities.max()) / probabilities.max()
        return np.asarray(np.mean([head.slope(embedding, towards) for head in heads], axis=0))

    pixels, skin = photo.pixels(mask.max_side), compute_mask(photo, mask)
    image = face_image(pixels, skin, View(), mask.background, face.size)
    return load_encoder(bundle, face, runtime).activation_map(image, slope_at)
