"""The bundle stage: a model's folds, frozen with their guards."""

import json
import shutil
from pathlib import Path

from acnegrade import __version__
from acnegrade.cohorts.photos import read_photos
from acnegrade.config.jobs import BundleJob, Recipe, TokensJob, taken_from
from acnegrade.detection.stored_detector import origin_of
from acnegrade.features.stored_encoder import DESCRIPTION_FILE
from acnegrade.features.tokens import side_for
from acnegrade.grading.bundle import CARD_FILE, DETECTOR_FILE, ROUTING_FILE, Bundle, write_manifest
from acnegrade.grading.guard_fitting import fit_guards
from acnegrade.grading.routing import SHIPPED_ROUTING, read_routing
from acnegrade.store.atomic import published
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import read_record, stamped, write_record


def write_bundle(job: BundleJob, card: str, out: Path) -> None:
    with published(out) as folder:
        detectors = {}
        for fold, files in job.folds.items():
            (its_folder := folder / f"folds/{fold}").mkdir(parents=True)
            for name, source in files.kept.items():
                (its_folder / name).parent.mkdir(exist_ok=True)
                shutil.copyfile(source, its_folder / name)
            if job.recipe.yolo:
                detectors[fold] = origin_of(files.kept[DETECTOR_FILE].parent)["identity"]
            fit_guards(job, fold, its_folder)
        for name, source in job.encoders.items():
            _pack_encoder(source, folder / "encoders" / name, job.include_encoders)
        routing = stamped(
            "routing",
            read_routing(SHIPPED_ROUTING, job.recipe.scale).model_dump(
                mode="json", exclude_none=True
            ),
        )
        (folder / ROUTING_FILE).write_text(json.dumps(routing, indent=1) + "\n", encoding="utf-8")
        (folder / CARD_FILE).write_text(card, encoding="utf-8")
        values = {
            "made_by": f"acnegrade {__version__}",
            "recipe": _with_sides(job).model_dump(mode="json"),
            "folds": list(job.folds),
            "detectors": detectors,  # what their boxes are cached under
            "coverage": job.described.guards.coverage,
            "flagged_share": job.described.guards.flagged_share,
            "site": None,
        }
        write_manifest(folder, values)


def copy_bundle(bundle: Bundle, out: Path, folds: list[int], note: str, **changes: object) -> None:
    """With some of its folds, a note at the top of its card, and changes to its manifest."""
    with published(out) as folder:
        for name in [
            *bundle.hashes("encoders/", *(f"folds/{fold}/" for fold in folds)),
            ROUTING_FILE,
        ]:
            if (bundle.folder / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(bundle.folder / name, folder / name)
        card = bundle.folder / CARD_FILE
        text = card.read_text(encoding="utf-8") if card.is_file() else ""
        (folder / CARD_FILE).write_text(f"{note}\n\n{text}", encoding="utf-8")
        write_manifest(folder, {**bundle.manifest, "folds": folds, **changes})


def _pack_encoder(source: Path, folder: Path, include: bool) -> None:
    description = read_record(source / DESCRIPTION_FILE, "encoder")
    public = description["public"]
    write_record(
        folder / DESCRIPTION_FILE, "encoder", {**description, "source": public or "local weights"}
    )
    if include or not public:
        shutil.copyfile(source / WEIGHTS_FILE, folder / WEIGHTS_FILE)


def _with_sides(job: BundleJob) -> Recipe:
    """The side at which the cohort's photos were encoded holds for new ones too."""
    photos = read_photos(next(iter(job.folds.values())).stores["photos"])
    dense = tuple(
        encoder.model_copy(
            update={
                "size": side_for(
                    taken_from(encoder, TokensJob, zoom=job.zooms[encoder.name]), photos
                )
            }
        )
        for encoder in job.recipe.dense
    )
    return job.recipe.model_copy(update={"dense": dense})
