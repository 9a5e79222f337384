"""Adapting to a site: the shift monitor learns its camera, from photos that have no grades."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acnegrade.cohorts.photo_formats import read_photo_bytes
from acnegrade.cohorts.photo_table import ListedPhoto
from acnegrade.errors import UserError
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.grader import Grader
from acnegrade.inference.guards import MONITOR_FOLDS, REFUSALS, FoldGuards, usual_framings
from acnegrade.inference.monitor import ShiftMonitor, Signals
from acnegrade.inference.packing import copy_bundle
from acnegrade.inference.probe import check_probes
from acnegrade.inference.sources import admit_photos, decode_photo
from acnegrade.jobs import Withdrawn
from acnegrade.progress import Progress
from acnegrade.store.cache import Cache

FEWEST_SUBJECTS = 20


class Adaptation(NamedTuple):
    photos: int  # that the monitor has learnt from
    shifted: int  # of them, which the old monitor flags
    notices: list[str]


def adapt(
    grader: Grader,
    files: list[Path],
    entries: list[ListedPhoto],
    out: Path,
    withdrawn: Withdrawn | None = None,
) -> Adaptation:
    """Write the new bundle. The `entries` tell which photos show one subject."""
    bundle, notices = grader.bundle, list[str]()
    hashes = admit_photos(files, entries, withdrawn, grader.cache)
    notices += [f"{file}: left out, as it cannot be read." for file in files if file not in hashes]
    subjects = {hashes.get(entry.path): entry.subject for entry in entries}
    distinct = dict(sorted((sha256, file) for file, sha256 in hashes.items()))
    groups = {sha256: subjects.get(sha256) or sha256 for sha256 in distinct}
    _require_enough(set(groups.values()), notices)
    observed_photos = list(_observe(grader, distinct, notices))
    seen = {sha256: signals for sha256, signals, _ in observed_photos}
    _require_enough({groups[sha256] for sha256 in seen}, notices)

    guards, flagged = {}, []
    for fold, by_photo in zip(grader.folds, zip(*seen.values(), strict=True), strict=True):
        observed = Signals.joined(by_photo)
        guards[fold.number] = with_new_monitor(
            fold.guards, observed, [groups[h] for h in seen], bundle
        )
        excess = fold.guards.monitor.excess(observed)
        flagged.append(np.max([np.zeros(len(seen)), *excess.values()], axis=0))
    # Limits that a recalibration widened were those of the old monitor.
    site = {**bundle.manifest["site"], "limits": {}} if bundle.site else None
    fingerprints = bundle.fingerprints.adding("adapted", seen)
    framings = usual_framings([flags for *_, flags in observed_photos], bundle.framings)
    copy_bundle(bundle, out, list(guards), fingerprints, guards, site=site, framings=framings)
    return Adaptation(len(seen), int((np.median(flagged, axis=0) > 1).sum()), notices)


def with_new_monitor(
    guards: FoldGuards, signals: Signals, subjects: Sequence[str], bundle: Bundle
) -> FoldGuards:
    """Refit the shift monitor. Where few photos have enough boxes, its trends for them stand."""
    folds = np.unique(subjects, return_inverse=True)[1] % MONITOR_FOLDS
    new = ShiftMonitor.fit(signals, folds, bundle.manifest["flagged_share"])
    return replace(guards, monitor=ShiftMonitor(new.gaussians, guards.monitor.trends | new.trends))


def _observe(
    grader: Grader, files: dict[str, Path], notices: list[str]
) -> Iterator[tuple[str, list[Signals], list[str]]]:
    """Yield the hash of each photo that is fit to grade, what each fold's monitor sees, and the
    flags of its framing."""
    check_probes(grader.folds)
    progress = Progress("adapt", len(files))
    for sha256, file in files.items():
        memory: Cache = {}  # the folds share what the encoders computed
        try:
            photo = decode_photo(read_photo_bytes(file), file, sha256)
        except UserError as error:
            notices.append(f"{error} It is left out.")
        else:
            if refused := grader.folds[0].refusals(photo, memory):
                notices.append(f"{file}: left out, as {REFUSALS[refused[0]]}.")
            else:
                signals = [fold.observe([photo], memory) for fold in grader.folds]
                yield sha256, signals, grader.folds[0].survey(photo, memory).flags
        progress.advance()


def _require_enough(subjects: set[str], notices: Sequence[str]) -> None:
    if len(subjects) < FEWEST_SUBJECTS:
        problem = (
            f"There are usable photos of {len(subjects)} subjects. To learn a camera, the monitor "
            f"needs {FEWEST_SUBJECTS}, and 50 or more are better."
        )
        raise UserError("\n  ".join([problem, *notices[:10]]))
