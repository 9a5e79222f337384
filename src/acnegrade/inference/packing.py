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
from acnegrade.inference.bundle import (
    CARD_FILE,
    DETECTOR_FOLDER,
    EDITABLE,
    ROUTING_FILE,
    Bundle,
    BundleConfig,
    pack_encoder,
    write_manifest,
)
from acnegrade.inference.fingerprints import Fingerprints, compute_thumbnails
from acnegrade.inference.frozen_fold import FrozenFold
from acnegrade.inference.guards import FoldGuards
from acnegrade.inference.probe import drawn_probe, write_probes
from acnegrade.inference.routing import SHIPPED_ROUTING, read_routing
from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.report.card import card_markdown, model_card
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.records import read_record, write_record
from acnegrade.store.tables import read_frame, read_splits
from acnegrade.text import read_text
from acnegrade.workflow.described import BundleJob, Described
from acnegrade.workflow.study import HELPER


def pack_bundle(
    job: BundleJob,
    runtime: Runtime,
    statistics: Path,
    audit: Path,
    intake: Path,
    out: Path,
    frames: Path | None = None,
) -> None:
    described, photos = _as_computed(job), read_photos(next(iter(job.folds.values()))["photos"])
    facts = {"statistics": statistics, "audit": audit, "intake": intake}
    records = {kind: read_record(path, kind) for kind, path in facts.items()}
    card = model_card(described, *records.values())
    routing = read_routing(SHIPPED_ROUTING, described.scale).model_dump(
        mode="json", exclude_none=True
    )
    routing["sensitivity"] = described.guards.sensitivity
    learnt = {number: _learnt_from(number, files) for number, files in job.folds.items()}
    hashes = {number: {photo.sha256 for photo in seen} for number, seen in learnt.items()}
    thumbnails = compute_thumbnails(
        list(dict.fromkeys(chain(*learnt.values()))), runtime, runtime.cache
    )
    fingerprints = Fingerprints.of_training(hashes).with_thumbnails(thumbnails)
    with OutputFolder(out) as output, output.replace("bundle", editable=EDITABLE) as folder:
        for number, files in job.folds.items():
            _pack_fold(described, number, files, folder / f"folds/{number}")
        for name, source in job.encoders.items():
            pack_encoder(source, folder / "encoders" / name, job.include_encoders)
        write_record(folder / ROUTING_FILE, "routing", routing)
        (folder / CARD_FILE).write_text(card_markdown(described.name, card), encoding="utf-8")
        values = {
            "made_by": f"acnegrade {__version__}",
            "recipe": BundleConfig.from_study(described, photos, frames).stored(),
            "folds": list(job.folds),
            # What each fold's boxes are cached under.
            "detectors": {
                number: Origin.read(files["detector"]).identity
                for number, files in job.folds.items()
                if described.detector
            },
            **described.guards.model_dump(),
            "site": None,
            "untaught": list(records["statistics"]["untaught"]),
            "fingerprints": fingerprints.model_dump(mode="json"),
        }
        write_manifest(folder, values)
        if not described.method.inputs().privileged:
            _add_probes(folder, job.encoders, replace(runtime, device="cpu"))
            write_manifest(folder, values)


def _as_computed(job: BundleJob) -> Described:
    """With the precision that each `auto` came to, on the machine that ran the encoder."""
    encoders = dict(job.described.encoders)
    for name, (kind, store) in job.stores.items():
        facts = Arrays(store, kind).facts
        recipe = facts["recipe"][0] if kind == "tokens" else facts["encoder"]
        encoders[name] = encoders[name].model_copy(update={"precision": recipe["precision"]})
    return job.described.model_copy(update={"encoders": encoders})


def _add_probes(folder: Path, encoders: Mapping[str, Path], runtime: Runtime) -> None:
    bundle = Bundle.open(folder, next((folder.parent for folder in encoders.values()), None))
    folds = [FrozenFold(bundle, number, runtime) for number in bundle.folds()]
    write_probes(drawn_probe(), folds, folder)


def _learnt_from(number: int, files: Mapping[str, Path]) -> list[Photo]:
    """The photos that a fold trained on, or chose or calibrated something with."""
    own, splits = read_photos(files["photos"]), read_splits(files["splits"], number)
    helping = (read_photos(path) for kind, path in files.items() if kind.startswith(HELPER))
    # A detector leaves out another cohort's copies of this one's photos.
    ours = {photo.sha256 for photo in own}
    others = [photo for photo in chain(*helping) if photo.sha256 not in ours]
    return others + [photo for photo in own if splits.get(photo.photo, "test") != "test"]


def _pack_fold(described: Described, number: int, files: Mapping[str, Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for kind in files.keys() & {"fitted", "global_heads"}:
        _copy(files[kind], folder / files[kind].name)
    for file in files["detector"].glob("*.safetensors") if described.detector else ():
        _copy(file, folder / DETECTOR_FOLDER / file.name)

    fold, inputs = Fold.read(files["splits"], files["labels"], number), described.method.inputs()
    features = Features.read(inputs, list(fold.labels), files)
    if inputs.privileged:  # the monitor watches a detector's boxes, and not a rater's
        features = replace(features, lesions=None)
    held_out = described.detector is None or described.detector.holds_out_all_of(
        described.method.cohort
    )
    predictions = read_frame(files["predictions"], "predictions")
    FoldGuards.fit(fold, features, predictions, held_out, described.guards).save(folder)


def take_fold(fold: int, bundle: Path, out: Path) -> None:
    whole = Bundle.open(bundle)
    note = f"**Fold {fold} alone.** The card below is about all folds."
    card, folds = f"{note}\n\n{read_card(whole)}", whole.folds(fold)
    with OutputFolder(out) as output, output.replace("bundle", editable=EDITABLE) as folder:
        copy_bundle(whole, folder, folds, card, Fingerprints.from_bundle(whole))


def read_card(bundle: Bundle) -> str:
    """Its owner may have edited the card in any program, or deleted it."""
    card = bundle.folder / CARD_FILE
    return read_text(card) if card.is_file() and card.stat().st_size else ""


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
    card: str,
    fingerprints: Fingerprints,
    guards: Mapping[int, FoldGuards] | None = None,
    **changes: object,
) -> None:
    """With some of its folds, maybe new guards for them, and changes to its manifest."""
    for name in [*bundle.hashes("encoders/", *(f"folds/{n}/" for n in folds)), ROUTING_FILE]:
        if (bundle.folder / name).is_file():
            _copy(bundle.folder / name, folder / name)
    for number, fold_guards in (guards or {}).items():
        fold_guards.save(folder / f"folds/{number}")
    (folder / CARD_FILE).write_text(card, encoding="utf-8")
    changes["fingerprints"] = fingerprints.of_folds(folds).model_dump(mode="json")
    write_manifest(folder, {**bundle.manifest, "folds": folds, **changes})


def _copy(source: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, to)
