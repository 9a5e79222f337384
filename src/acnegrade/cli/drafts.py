"""A round of drafts, from a study's results or from a bundle."""

from collections.abc import Iterable
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from acnegrade.boxes import Boxes, Learnt
from acnegrade.cohorts.annotations.drafting import (
    Draft,
    DraftCandidate,
    pick_photos,
    spread_over_groups,
    write_cvat,
    write_label_studio,
)
from acnegrade.cohorts.annotations.drafts import UNTYPED, drafted_hashes, short_hash
from acnegrade.cohorts.labelled_table import RowFilter
from acnegrade.cohorts.photo_table import read_listed_photos
from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.errors import Remarks, UserError
from acnegrade.inference.grader import Grader
from acnegrade.inference.sources import admit_photos, photo_files
from acnegrade.jobs import Withdrawn
from acnegrade.schema import OwnNames
from acnegrade.settings import did_you_mean, match_name
from acnegrade.store.output_folder import OutputFolder
from acnegrade.store.tables import read_boxes, read_labels, read_learnt, read_split_rows
from acnegrade.text import write_csv
from acnegrade.workflow.study import Study

SPARE = 100  # photos that are tried in place of poor ones
STALE = "is older than the cohort's photos or labels. Run the study again first."


class DraftRound(NamedTuple):
    folder: Path
    drafts: list[Draft]
    model: str
    learnt: Learnt


def write_round(study: Study, model: str | None, most: int) -> DraftRound:
    """The boxes are those of the model's first fold."""
    model = _drafting_model(study, model)
    cohort, lesions = study.models[model].cohort, study.inputs[model].lesions
    assert lesions is not None
    found = Path(study.model_files(model, study.sources[cohort].folds[0])["boxes"])
    if not found.exists():
        raise UserError(f"{found}: no such file. Run the study first, up to `detections` at least.")
    rounds = Path(study.path("drafts", cohort=cohort, round="any")).parent
    with OutputFolder(rounds) as output:  # the round and its photos are chosen under the lock
        boxes, picked = read_boxes(found), _pick_round(study, cohort, rounds, most)
        if any(photo.photo not in boxes for photo in picked):
            raise UserError(f"{found}: {STALE}")
        drafts = [Draft.from_boxes(p, boxes[p.photo].ranked(lesions.confidence)) for p in picked]
        settings = study.config.cohorts[cohort]
        offered = settings.count_types or settings.lesion_types or ()
        folder = _write_next(output, rounds, drafts, offered, model)
    return DraftRound(folder, drafts, model, read_learnt(found))


def write_bundle_round(
    grader: Grader,
    photos: Path,
    table: Path | None,
    columns: OwnNames,
    rounds: Path,
    most: int,
    withdrawn: Withdrawn | None,
) -> DraftRound:
    """Pick among a folder's photos, spread over the table's subjects. Poor ones are passed over."""
    if grader.bundle.config.detector is None:
        raise UserError(f"{grader.bundle.folder}: finds no lesions. Use a model such as `best`.")
    files = [f for f in photo_files([photos]) if not f.resolve().is_relative_to(rounds.resolve())]
    wanted = RowFilter(withdrawn)
    entries = (
        read_listed_photos(table, files, columns, "subject", wanted, Remarks()) if table else []
    )
    subjects = {entry.path: entry.subject for entry in entries}
    hashes = admit_photos([*subjects] or files, entries, withdrawn, None)
    by_part = {short_hash(sha256): file for file, sha256 in hashes.items()}
    candidates = [
        DraftCandidate(part, subjects.get(f) or part, None) for part, f in by_part.items()
    ]
    with OutputFolder(rounds) as output:
        order = spread_over_groups(candidates, drafted_hashes(rounds), SPARE + 2 * most, seed=0)
        graded = (grader.grade_photos([by_part[part]])[0] for part in order)
        usable = ((path, guarded.median_fold) for path, guarded, grade in graded if grade.grade)
        if not (found := dict(islice(usable, most))):
            raise UserError(f"{photos}: no photo is left that is fit to grade and in no round yet.")
        drafts = [
            Draft.from_boxes(
                Photo(f.relative_to(photos).as_posix(), str(f), hashes[f], *seen.size or (0, 0)),
                seen.boxes or Boxes.of(),
            )
            for f, seen in found.items()
        ]
        model, first = grader.bundle.config.model, next(iter(found.values()))
        folder = _write_next(output, rounds, drafts, first.typed_counts, model)
    return DraftRound(folder, drafts, model, first.learnt)


def _write_next(
    output: OutputFolder, rounds: Path, drafts: list[Draft], offered: Iterable[str], model: str
) -> Path:
    names = (f"round-{number}" for number in count(1))
    name = next(name for name in names if not (rounds / name).exists())
    drafts.sort(key=lambda draft: draft.file)  # an order that tells a rater nothing
    with output.replace(name) as staging:
        _write_files(staging / name, drafts, offered, rounds.absolute().name, model)
    return rounds / name


def _write_files(
    folder: Path, drafts: list[Draft], offered: Iterable[str], cohort: str, model: str
) -> None:
    drawn = sorted({box.label for draft in drafts for box in draft.boxes})
    labels = list(dict.fromkeys([*offered, *drawn])) or [UNTYPED]
    (folder / "photos").mkdir(parents=True)
    for draft in drafts:
        draft.save_photo(folder / "photos")
    served_at = f"{cohort}/{folder.name}/photos"
    write_label_studio(folder / "label-studio", drafts, labels, served_at, model)
    write_cvat(folder / "cvat", drafts, labels)
    rows = ([draft.file, draft.photo.photo, len(draft.boxes)] for draft in drafts)
    write_csv(folder / "photos.csv", ["file", "photo", "draft_boxes"], rows)


def _drafting_model(study: Study, name: str | None) -> str:
    able = [model for model, inputs in study.inputs.items() if inputs.detector]
    if not able:
        raise UserError("No model of the config's `run` finds lesions. Add one, such as `best`.")
    if (name := match_name(name or able[0], able)) not in able:
        raise UserError(
            f"Of the models that find lesions, none is named {did_you_mean(name, able)}"
        )
    return name


def _pick_round(study: Study, cohort: str, rounds: Path, most: int) -> list[Photo]:
    """None that has boxes or was in an earlier round, and no file twice."""
    tables = {
        kind: Path(study.path(kind, cohort=cohort))
        for kind in ("photos", "labels", "splits", "rater_boxes")
    }
    photos = {photo.photo: photo for photo in read_photos(tables["photos"])}
    parts = {name: short_hash(photo.sha256) for name, photo in photos.items()}
    done = drafted_hashes(rounds) | {parts.get(name) for name in read_boxes(tables["rater_boxes"])}
    taken = {name for name, part in parts.items() if part in done}
    rows, labels = read_split_rows(tables["splits"]), read_labels(tables["labels"], ungraded=True)
    if any(row["photo"] not in labels or row["photo"] not in photos for row in rows):
        raise UserError(f"{tables['splits']}: {STALE}")
    first = {parts[row["photo"]]: row["photo"] for row in reversed(rows)}
    rows = [row for row in rows if first[parts[row["photo"]]] == row["photo"]]
    picked = pick_photos(rows, labels, taken, most, study.config.cohorts[cohort].split_seed)
    if not picked:
        raise UserError(
            f"Every training photo of `{cohort}` has boxes, or is in a round in {rounds}. To have "
            "a round's unfinished photos picked again, delete its folder."
        )
    return [photos[name] for name in picked]
