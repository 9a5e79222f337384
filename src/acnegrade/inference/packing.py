"""Writing bundles: a model's folds, frozen with their guards, and copies of some of them."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from acnegrade import __version__
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.detectors.origin import Origin
from acnegrade.features.encoder import DESCRIPTION_FILE, StoredEncoder
from acnegrade.features.framing import read_frames
from acnegrade.features.region_finder import ENCODER_SHA256, SIZE, RegionFinder, Survey
from acnegrade.inference.bundle import (
    DETECTOR_FOLDER,
    EDITABLE,
    REGIONS_FILE,
    ROUTING_FILE,
    Bundle,
    BundleConfig,
    FrozenEncoder,
    FrozenFinder,
    write_manifest,
)
from acnegrade.inference.description import OTHER_PHOTOS, BundleJob, ModelDescription
from acnegrade.inference.fingerprints import Fingerprints, compute_thumbnails
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.guards import FoldGuards, usual_framings
from acnegrade.inference.probe import drawn_probe, write_probes
from acnegrade.inference.routing import SHIPPED_ROUTING, read_routing
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import read_record, write_record
from acnegrade.store.tables import read_facts, read_frame, read_splits

POSE_SAMPLE, MOST_FRONTAL = 30, 0.15  # photos, and the share of them in a cohort of side views


def pack_bundle(
    job: BundleJob, untaught: list[str], frames: Path | None, folder: Path, runtime: Runtime
) -> ModelDescription:
    """Freeze a model's folds into the folder, and return the model as it was computed.

    `untaught` are the grades that its training photos lack, and `frames` is their table of faces.
    """
    model, photos = _as_computed(job), read_photos(next(iter(job.folds.values()))["photos"])
    for number, files in job.folds.items():
        _pack_fold(model, number, files, folder / f"folds/{number}")
    for name, source in job.encoders.items():
        _pack_encoder(source, folder / "encoders" / name, job.include_encoders)
    config = _freeze(model, frames)
    surveys = _pack_regions(config, job, photos, frames, folder, runtime)
    rules = read_routing(SHIPPED_ROUTING, model.scale).model_dump(mode="json", exclude_none=True)
    rules["sensitivity"] = model.guards.sensitivity
    write_record(folder / ROUTING_FILE, "routing", rules)
    values = {
        "made_by": f"acnegrade {__version__}",
        "recipe": _with_pose(config, surveys).stored(),
        "folds": list(job.folds),
        # What each fold's boxes are cached under.
        "detectors": {
            number: Origin.read(files["detector"]).identity
            for number, files in job.folds.items()
            if model.detector
        },
        **model.guards.model_dump(),
        "site": None,
        "framings": usual_framings([survey.flags for survey in surveys]),
        "untaught": untaught,
        "fingerprints": _fingerprints(job, runtime).model_dump(mode="json"),
    }
    write_manifest(folder, values)
    if not model.method.inputs().privileged:
        bundle = Bundle.open(folder, next((path.parent for path in job.encoders.values()), None))
        folds = [FrozenFold(bundle, n, replace(runtime, device="cpu")) for n in job.folds]
        write_probes(drawn_probe(), folds, folder)
        write_manifest(folder, values)
    return model


@contextmanager
def new_bundle(out: Path) -> Iterator[Path]:
    """Yield the place to write a bundle. It is for passing on, so its folder must be empty."""
    with OutputFolder(out) as output:
        output.require_empty()
        with output.replace("bundle") as folder:
            yield folder


def copy_bundle(
    bundle: Bundle,
    folder: Path,
    folds: list[int],
    fingerprints: Fingerprints,
    guards: Mapping[int, FoldGuards] | None = None,
    **changes: object,
) -> None:
    """Copy some of a bundle's folds, maybe with new guards and with changes to its manifest."""
    for name in [*bundle.hashes("encoders/", *(f"folds/{n}/" for n in folds)), *EDITABLE]:
        if (bundle.folder / name).is_file():
            copy_file(bundle.folder / name, folder / name)
    for number, fold_guards in (guards or {}).items():
        fold_guards.save(folder / f"folds/{number}")
    changes["fingerprints"] = fingerprints.for_folds(folds).model_dump(mode="json")
    write_manifest(folder, {**bundle.manifest, "folds": folds, **changes})


def copy_file(source: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, to)


def _as_computed(job: BundleJob) -> ModelDescription:
    """Give each encoder the precision that it ran in and, for a grid, the side that it saw."""
    encoders = dict(job.model.encoders)
    for name, (kind, store) in job.stores.items():
        facts = Arrays(store, kind).facts
        recipe, side, *_ = facts["recipe"] if kind == "tokens" else (facts["encoder"], None)
        used = {"precision": recipe["precision"], "size": side or encoders[name].size}
        if kind == "tokens" and "frame" not in Arrays(store, kind):
            used["face_finder"] = None
        encoders[name] = encoders[name].model_copy(update=used)
    return job.model.model_copy(update={"encoders": encoders})


def _freeze(model: ModelDescription, frames: Path | None) -> BundleConfig:

    def frozen(name: str, **changes: object) -> FrozenEncoder:
        return FrozenEncoder.from_settings(model.encoders[name], name=name, **changes)

    inputs, finder = model.method.inputs(), None
    dense = list(map(frozen, model.detector.token_encoders)) if model.detector else []
    if frames and (facts := read_facts(frames, "frames"))["weights"]:
        [name] = {encoder.face_finder for encoder in model.encoders.values() if encoder.face_finder}
        learnt = {"precision": facts["recipe"][0]["precision"], "weights": facts["weights"]}
        finder = FrozenFinder.from_settings(model.encoders[name], name=name, tile=None, **learnt)
    return BundleConfig.from_settings(
        model,
        model=model.name,
        face=inputs.faces and frozen(inputs.faces.encoder, tile=None),
        patch=inputs.patches and frozen(inputs.patches.encoder, tile=None),
        dense=dense,
        finder=finder,
    )


def _pack_regions(
    config: BundleConfig,
    job: BundleJob,
    photos: list[Photo],
    frames: Path | None,
    folder: Path,
    runtime: Runtime,
) -> list[Survey]:
    """Pack the head for regions if it fits the face finder's encoder, and survey some of the
    cohort's photos with it."""
    if not (frames and (frozen := config.finder)):
        return []
    encoder = StoredEncoder(job.encoders[frozen.name], frozen.size, frozen.precision, runtime)
    if (encoder.recipe["sha256"], frozen.size) != (ENCODER_SHA256, SIZE):
        return []
    from acnegrade.features.regions_fit import trained_head  # it needs torch

    head = trained_head(encoder)
    copy_file(head, folder / "encoders" / frozen.name / REGIONS_FILE)
    finder = RegionFinder(encoder, head)
    sample = sorted(photos, key=lambda p: p.sha256)[:POSE_SAMPLE]
    return [finder.survey(p.image(), f.window) for p, f in read_frames(frames, sample).items()]


def _with_pose(config: BundleConfig, surveys: list[Survey]) -> BundleConfig:
    """Note whether the cohort's photos are side views."""
    sides = [survey.regions.side for survey in surveys if survey.regions]
    by_halves = 2 * len(sides) > len(surveys) and sides.count(None) <= MOST_FRONTAL * len(sides)
    finder = config.finder and config.finder.model_copy(update={"by_halves": by_halves})
    return config.model_copy(update={"finder": finder})


def _fingerprints(job: BundleJob, runtime: Runtime) -> Fingerprints:
    learnt = {number: _learnt_from(number, files) for number, files in job.folds.items()}
    hashes = {number: {photo.sha256 for photo in seen} for number, seen in learnt.items()}
    photos = list(dict.fromkeys(chain(*learnt.values())))
    thumbnails = compute_thumbnails(photos, runtime, runtime.cache)
    return Fingerprints.from_training(hashes).with_thumbnails(thumbnails)


def _learnt_from(number: int, files: Mapping[str, Path]) -> list[Photo]:
    """List the photos that a fold trained on, or chose or calibrated something with."""
    own, splits = read_photos(files["photos"]), read_splits(files["splits"], number)
    helping = (read_photos(path) for kind, path in files.items() if kind.startswith(OTHER_PHOTOS))
    # A detector leaves out another cohort's copies of this one's photos.
    ours = {photo.sha256 for photo in own}
    others = [photo for photo in chain(*helping) if photo.sha256 not in ours]
    return others + [photo for photo in own if splits.get(photo.photo, "test") != "test"]


def _pack_fold(
    model: ModelDescription, number: int, files: Mapping[str, Path], folder: Path
) -> None:
    folder.mkdir(parents=True)
    for kind in files.keys() & {"fitted", "global_heads"}:
        copy_file(files[kind], folder / files[kind].name)
    for file in files["detector"].glob("*.safetensors") if model.detector else ():
        copy_file(file, folder / DETECTOR_FOLDER / file.name)

    fold, inputs = Fold.read(files["splits"], files["labels"], number), model.method.inputs()
    features = Features.read(inputs, list(fold.labels), files)
    if inputs.privileged:  # the monitor watches a detector's boxes, and not a rater's
        features = replace(features, lesions=None)
    held_out = model.detector is None or model.detector.holds_out_all_of(model.method.cohort)
    predictions = read_frame(files["predictions"], "predictions")
    FoldGuards.fit(fold, features, predictions, held_out, model.guards).save(folder)


def _pack_encoder(source: Path, folder: Path, include: bool) -> None:
    """Write an encoder. Public weights are only named, by revision and hash, unless included."""
    description = read_record(source / DESCRIPTION_FILE, "encoder")
    description["source"] = description["public"] or "local weights"
    write_record(folder / DESCRIPTION_FILE, "encoder", description)
    if include or not description["public"]:
        shutil.copyfile(source / WEIGHTS_FILE, folder / WEIGHTS_FILE)
