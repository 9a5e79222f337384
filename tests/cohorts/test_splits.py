import csv
from collections import Counter

import numpy as np
import pytest

from acnegrade.cohorts.splits import make_splits
from acnegrade.cohorts.splits_edits import edit_token, note_written
from acnegrade.errors import UserError
from acnegrade.jobs import SplitsJob
from acnegrade.store.tables import read_table, write_table


def cohort(photos, split=None):
    """Two photos a subject, and a rare highest grade."""
    grades = np.random.default_rng(0).choice(4, photos // 2, p=[0.4, 0.4, 0.15, 0.05]).repeat(2)
    return [
        {
            "photo": f"p{number:04d}",
            "sha256": str(number),
            "subject": f"s{number // 2}",
            "grade": int(grades[number]),
            "splits": [{"fold": 0, "split": split(number)}] if split else [],
        }
        for number in range(photos)
    ]


@pytest.fixture
def split(tmp_path):
    def run(rows, copies=(), given=False, seed=0):
        ends = {"first_cohort": "c", "second_cohort": "c", "kind": "near"}
        pairs = [{"first": first, "second": second, **ends} for first, second in copies]
        for kind, table in [("photos", rows), ("labels", rows), ("duplicates", pairs)]:
            write_table(tmp_path / kind, kind, table)
        job = SplitsJob(
            cohort="c",
            file=None if given else tmp_path / "c.csv",
            fold_count=5,
            folds=[0] if given else range(5),
            validation_share=0.1,
            split_seed=seed,
            by_content=False,
        )
        inputs = (tmp_path / name for name in ("photos", "labels", "duplicates"))
        make_splits(job, *inputs, tmp_path / "out")
        return {(row["photo"], row["fold"]): row for row in read_table(tmp_path / "out", "splits")}

    return run


def sides(rows):
    return {key: row["split"] for key, row in rows.items()}


def fold_of(rows):
    return {photo: fold for (photo, fold), row in rows.items() if row["split"] == "test"}


def test_folds_are_stratified_and_keep_subjects_and_duplicates_together(split):
    rows, copies = cohort(600), [(f"p{n:04d}", f"p{n + 300:04d}") for n in range(0, 40, 2)]
    result = split(rows, copies)
    assert Counter(row["split"] for row in result.values())["test"] == len(fold_of(result)) == 600
    for first, second in [*copies, *((f"p{n:04d}", f"p{n + 1:04d}") for n in range(0, 600, 2))]:
        assert all(result[first, f]["split"] == result[second, f]["split"] for f in range(5))
    sizes = Counter((row["grade"], fold_of(result)[row["photo"]]) for row in rows)
    assert all(np.ptp([sizes[grade, fold] for fold in range(5)]) <= 2 for grade in range(4))
    validation = Counter(f for (_, f), row in result.items() if row["split"] == "validation")
    assert all(validation[fold] == pytest.approx(48, abs=8) for fold in range(5))
    assert not any(row["leaked"] for row in result.values())


@pytest.mark.parametrize("photos", range(16, 40, 2))
def test_a_small_cohort_has_every_split_in_every_fold(split, photos):
    assert len({(fold, side) for (_, fold), side in sides(split(cohort(photos))).items()}) == 15


def test_too_few_subjects_are_refused_and_no_file_is_left(split, tmp_path):
    with pytest.raises(UserError, match="too few independent subjects, 3, for 5 folds"):
        split(cohort(6))
    assert not (tmp_path / "c.csv").exists()


def test_new_photos_other_grades_and_another_seed_move_none(split):
    before = sides(split(cohort(100)))
    more = [{**row, "grade": 3 - row["grade"]} for row in cohort(160)]
    assert before.items() <= sides(split(more, seed=1)).items()


def test_a_photo_that_moves_to_another_folder_keeps_its_place(split):
    rows = [{**row, "subject": None} for row in cohort(100)]
    before, after = (
        fold_of(split([{**row, "photo": f"{folder}/{row['photo']}"} for row in rows], seed=seed))
        for seed, folder in enumerate(["Mild", "Severe"])
    )
    assert {photo.replace("Mild", "Severe"): fold for photo, fold in before.items()} == after


def test_a_users_edit_is_followed_and_their_notes_are_kept(split, tmp_path):
    moved = (fold_of(split(cohort(100)))["p0000"] + 1) % 5
    with (tmp_path / "c.csv").open() as file:
        _, *lines = csv.reader(file)
    for line in lines[:2]:
        line[1:] = f"{moved}.0", "No", "née Müller"
    edited = "Image;Test fold;Validation;Note\n" + "\n".join(map(";".join, lines))
    (tmp_path / "c.csv").write_bytes(edited.encode("cp1252"))
    assert fold_of(split(cohort(110)))["p0001"] == moved
    kept = (tmp_path / "c.csv").read_text(encoding="utf-8-sig").splitlines()
    assert (len(kept), kept[1]) == (111, f"p0000,{moved}.0,No,née Müller")


def test_a_new_photo_that_links_two_folds_stops_the_run_and_says_why(split, tmp_path):
    rows = cohort(100)
    folds = fold_of(split(rows))
    other = next(photo for photo in folds if folds[photo] != folds["p0000"])
    saved = (tmp_path / "c.csv").read_bytes()
    with pytest.raises(UserError) as error:
        split([*rows, {**rows[0], "photo": "new"}], copies=[("new", other)])
    assert f"p0000 in fold {folds['p0000']}" in str(error.value)
    assert f"new is an altered copy of {other}, new shows the same subject as p0000" in str(
        error.value
    )
    assert (tmp_path / "c.csv").read_bytes() == saved


def test_given_splits_stay_and_their_leaks_are_marked(split):
    rows = cohort(4000, lambda number: "test" if number >= 3001 else "train")
    result = split(rows, copies=[("p0000", "p3500")], given=True)
    leaked = {photo for (photo, _), row in result.items() if row["leaked"]}
    assert leaked == {"p3001", "p3500", "p3501"}
    drawn = [result[row["photo"], 0]["split"] for row in rows[:3000]]
    assert drawn[::2] == drawn[1::2]
    assert drawn.count("validation") == pytest.approx(300, abs=50)
    fewer = sides(split(rows[1000:], given=True))
    assert fewer.items() <= sides(result).items()


def test_given_splits_with_no_test_photos_are_refused(split):
    with pytest.raises(UserError, match="no test photos in fold 0"):
        split(cohort(100, lambda _: "train"), given=True)


def test_only_a_users_change_of_the_file_starts_the_job_again(tmp_path):
    file, table = tmp_path / "c.csv", tmp_path / "splits.parquet"
    tokens = []
    for change in (lambda: None, lambda: file.write_text("edited"), file.unlink):
        change()
        tokens.append(edit_token(file, table))
        file.write_text(f"the job's {len(tokens)}")
        note_written(file, table, tokens[-1])
        assert edit_token(file, table) == tokens[-1]
    assert len(set(tokens)) == 3


def test_an_ungraded_photo_teaches_only_the_folds_that_train_on_its_subject(split):
    rows = cohort(100)
    rows[0]["grade"] = rows[2]["grade"] = rows[3]["grade"] = None
    found = sides(split(rows))
    for fold in range(5):
        trained = found["p0001", fold] == "train"
        assert found.get(("p0000", fold)) == ("ungraded" if trained else None)
        assert found["p0002", fold] == found["p0003", fold] == "ungraded"
