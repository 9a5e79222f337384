"""Fine-tuning a released bundle, whose encoder is a toy, on drawn photos."""

import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from acnegrade import Grader, UserError
from acnegrade.cli.app import app
from acnegrade.cohorts.withdrawn import add_withdrawal, subject_mark
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.corrections import Action, Corrections, Reader
from acnegrade.inference.finetuning import Candidate, Truth, choose
from acnegrade.inference.graded_folder import GradedFolder
from acnegrade.inference.site_labels import SiteLabels
from acnegrade.report.card import ModelCard
from helpers import a_face, save_photo

RELEASED = Path(__file__).parents[1] / "released"
BUNDLE = RELEASED / "v2/bundles/framed"


def command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def finetune(bundle, table, out, *options):
    return json.loads(command("finetune", bundle, table, "--out", out, "--json", *options))


def write_table(header, rows):
    Path("site.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Draw 12 photos of as many people, and 12 others for later."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACNEGRADE_DEVICE", "cpu")
    monkeypatch.setattr("acnegrade.detectors.density.fit.FINETUNING_STEPS", 80)
    for seed in range(24):
        face = a_face(seed, tone=2 + seed % 2, size=256)
        save_photo(Path("photos" if seed < 12 else "later") / f"{seed}.jpg", face)
    return [f"{seed}.jpg" for seed in range(12)]


def counts(bundle, photos):
    return np.array([grade.count for grade in Grader.load(bundle, device="cpu").grade(photos)])


def review(change):
    """Grade the photos, and let a reader `change` each one and accept it."""
    graded, corrections = GradedFolder.read(Path("graded")), Corrections(Path("graded"))
    for number, photo in enumerate(graded.photos):
        for action in [*change(number, photo), {"action": "accept"}]:
            corrections.record(Action(bundle="", **action), Reader("Jo", False), photo, "")


@pytest.mark.slow
def test_removed_marks_teach_a_bundle_that_then_does_all_that_a_bundle_does(site):
    write_table("image,subject", [(name, f"s{name[:-4]}") for name in site])
    command("grade", BUNDLE, "photos", "--table", "site.csv", "--out", "graded")
    review(lambda *_: [{"action": "clear"}])
    result, before = finetune(BUNDLE, "graded", "new"), counts(BUNDLE, "later")
    assert result["kept"] == "heads"
    assert result["candidates"]["unchanged"]["count_mae"] == counts(BUNDLE, "photos").mean()
    assert counts("new", "later").mean() < before.mean() / 2

    command("export", "new", "--out", "small")
    assert counts("small", "later") == pytest.approx(counts("new", "later"), abs=1)
    write_table("image,count", [(f"later/{n}.jpg", 60 + n) for n in range(12, 24)])
    again = finetune("new", "site.csv", "newer")
    assert again["kept"] == "heads"
    assert counts("newer", "photos").mean() > 2 * counts("new", "photos").mean() + 5
    lineage = ModelCard.from_markdown(Path("newer/model_card.md").read_text()).says("Lineage")
    assert lineage.count("fine-tuned on 12 photos of 12 subjects") == 2
    assert Bundle.open(BUNDLE).provenance()[:12] in lineage

    write_table("image,grade", [(f"photos/{name}", "Mild") for name in site])
    with pytest.raises(UserError, match="learnt from every photo"):
        command("evaluate", "newer", "site.csv", "--out", "test")
    with pytest.raises(UserError, match="fine-tune the original bundle"):
        finetune("new", "graded", "twice")
    add_withdrawal(Path("splits"), [subject_mark("s3")])
    with pytest.raises(UserError, match="s3 is a subject who withdrew"):
        finetune(BUNDLE, "graded", "refused")


@pytest.mark.slow
def test_a_new_grade_outranks_marks_that_the_reader_left_alone(site):
    command("grade", BUNDLE, "photos", "--out", "graded")
    own = GradedFolder.read(Path("graded")).photos
    other = "Severe" if own[0].grade.grade != "Severe" else "Mild"
    changes = [[{"action": "grade", "grade": other}], [{"action": "clear"}]]
    review(lambda number, _: changes[number] if number < 2 else [])
    regraded, cleared, accepted, *_ = SiteLabels.from_corrections(Path("graded"), None, None).photos
    assert (regraded.grade, regraded.boxes) == (2 if other == "Severe" else 0, None)
    assert len(own[1].lesions) > 5
    assert (cleared.grade, cleared.count) == (0, 0)
    assert accepted.count == len(own[2].lesions)


@pytest.mark.slow
def test_drafts_by_a_bundle_come_back_as_one_persons_boxes(site):
    """The rater removes all but one box from each draft, in CVAT."""
    command("draft", 11, "--bundle", BUNDLE, "--photos", "photos", "--out", "drafts")
    assert "1 photo," in command(
        "draft", 5, "--bundle", BUNDLE, "--photos", "photos", "--out", "drafts"
    )
    lines = Path("drafts/round-1/cvat/drafts.xml").read_text().splitlines()
    kept = [
        b for a, b in zip(["", *lines], lines, strict=False) if "<box" not in a or "<box" not in b
    ]
    Path("boxes.xml").write_text("\n".join(kept))
    options = ["--photos", "photos", "--boxes", "boxes.xml"]
    write_table("image,subject", [(name, "me") for name in site])
    with pytest.raises(UserError, match="so many visits will do"):
        finetune(BUNDLE, "site.csv", "new", *options)
    write_table("image,subject,date", [(n, "me", f"2024-03-{n[:-4]}1 10:00") for n in site])
    result = finetune(BUNDLE, "site.csv", "new", *options)
    assert (result["kept"], result["held_out_by"], result["rows"]) == ("heads", "visit", 11)
    assert "may do worse on others" in Path("new/model_card.md").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause"), [("exports/ordinal", "it is an export"), ("bundles/global", "`global`")]
)
def test_a_bundle_that_cannot_be_trained_is_recalibrated(name, cause, tmp_path):
    table, photos = RELEASED / "v1/study/labels.csv", RELEASED / "v1/study/photos"
    rows = (line.split(",") for line in table.read_text().splitlines())
    columns = [column for column in zip(*rows, strict=True) if column[0] in ("image", "grade")]
    (tmp_path / "site.csv").write_text("\n".join(map(",".join, zip(*columns, strict=True))))
    options = ["--photos", photos, "--device", "cpu"]
    result = finetune(RELEASED / "v2" / name, tmp_path / "site.csv", tmp_path / "new", *options)
    assert list(result["candidates"]) == ["unchanged", "thresholds"]
    assert any(cause in notice for notice in result["notices"])


@pytest.mark.parametrize(
    ("mended", "spoilt", "miscounted", "kept"),
    [(12, 0, 0, "heads"), (6, 5, 0, "unchanged"), (12, 0, 20, "unchanged")],
)
def test_trained_heads_must_win_clearly_and_lose_nothing(mended, spoilt, miscounted, kept):
    """Of 40 photos, the bundle has the first 12 wrong."""
    grades, rows, counts = np.arange(40) % 2, np.arange(40), np.full(40, 9.0)
    old = np.where(rows < 12, 1 - grades, grades)
    new = np.where((rows < mended) | (rows >= 40 - spoilt), 1 - old, old)
    candidates = {
        "unchanged": Candidate(np.eye(2)[old], counts),
        "heads": Candidate(np.eye(2)[new], counts + 7 * (rows < miscounted)),
    }
    subjects = list(map(str, rows))
    assert choose(candidates, Truth(grades, subjects, counts, subjects)) == kept
