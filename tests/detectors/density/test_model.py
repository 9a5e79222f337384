"""The density stage on made-up tokens, which light up on each lesion."""

import numpy as np
import pytest

from acnegrade.boxes import Boxes
from acnegrade.detectors.spec import DetectorJob
from acnegrade.detectors.stages import detect_lesions, train_detector
from acnegrade.errors import UserError
from acnegrade.evaluation.detection import average_precision, peaks_on_lesions
from acnegrade.methods.model import run_model
from acnegrade.methods.spec import ModelJob
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.tables import read_boxes, read_learnt, read_table, write_boxes, write_table
from fake_gpu import fake_gpu
from helpers import DEFAULTS, changed

pytestmark = pytest.mark.slow

NAMES = [f"p{number:02d}" for number in range(80)]
TESTED = NAMES[64:]
SCALE = Scale(grades=("low", "middle", "high"))  # like IGA, it has no count limits
SETTINGS = changed(DEFAULTS.detectors["density"].density, encoders=("e",), width=8, min_steps=200)
QUICK = {"learning_rate": 0.02, "weight_decay": 0.05}


def grade_of(count):
    return int(np.digitize(count, [2.5, 4.5]))


class Cohort:
    """Each subject has two photos."""

    def __init__(self, at):
        rng, self.at, self.boxes, rows = np.random.default_rng(0), at, {}, []
        for name in NAMES:
            tokens, boxes = rng.normal(0, 0.2, (12, 12, 4)).astype(np.float16), []
            for cell in rng.choice(16, rng.integers(8), replace=False):
                row, column = 3 * (cell // 4) + 1, 3 * (cell % 4) + 1
                tokens[row, column] += 3
                boxes.append([20 * column - 5, 10 * row - 3, 20 * column + 25, 10 * row + 13, 1])
            rows.append({"tokens": tokens})
            self.boxes[name] = Boxes.of(boxes)
        self.counts = np.array([len(self.boxes[name]) for name in NAMES])
        write_arrays(at / "tokens", "tokens", NAMES, rows, recipe=0)
        photos = ({"photo": n, "sha256": n, "width": 240, "height": 120} for n in NAMES)
        write_table(at / "photos", "photos", photos)
        write_table(at / "pairs", "duplicates", [])
        self.split(NAMES)
        self.label()

    def split(self, photos):
        rows = (
            {
                "photo": n,
                "fold": 0,
                "split": "test" if n in TESTED else "train",
                "group": str(i // 2),
            }
            for i, n in enumerate(NAMES)
            if n in photos
        )
        write_table(self.at / "splits", "splits", rows)

    def label(self, boxed=NAMES, counted=(), scrambled=(), by_visit=False):
        """A `scrambled` photo loses its boxes, and gets another count and another grade."""
        graded = self.counts.reshape(-1, 2).mean(1).repeat(2) if by_visit else self.counts
        self.grades = np.array([grade_of(count) for count in graded])
        rows = (
            {
                "photo": name,
                "subject": str(i // 2),
                "grade": (self.grades[i] + (name in scrambled)) % 3,
                "count": self.counts[i] + 40 * (name in scrambled) if name in counted else None,
            }
            for i, name in enumerate(NAMES)
        )
        write_table(self.at / "labels", "labels", rows, by_visit=by_visit)
        boxes = {name: Boxes.of() if name in scrambled else self.boxes[name] for name in boxed}
        write_boxes(self.at / "true", {"r": boxes}, "r")

    def sums(self, device="cpu", **settings):
        at, density = self.at, changed(SETTINGS, **settings)
        spec = changed(DEFAULTS.detectors["density"], max_boxes=50, density=density)
        facts = {"lesion_sizes": {"c": None}, "scales": {"c": SCALE}}
        job = DetectorJob(detector=spec, name="d", cohort="c", fold=0, **facts)
        runtime, tokens = (
            Runtime(at / f"cache {device} {density.memory_gb}", device, 1),
            [at / "tokens"],
        )
        tables = [at / "photos"], [at / "labels"], [at / "true"], at / "pairs"
        train_detector(job, runtime, *tables, at / "heads", at / "splits", tokens=tokens)
        detect_lesions(job, runtime, at / "photos", at / "heads", at / "found", tokens, at / "maps")
        self.folds = Arrays(at / "maps", "density").many("inner_fold", NAMES)
        return Arrays(at / "maps", "density").many("count", NAMES)

    def predictions(self):
        """Those of `best`, for the test photos."""
        at, best = self.at, DEFAULTS.models["best"]
        job = ModelJob(name="best", method=best, fold=0, scale=SCALE, synthetic=True)
        files = {"photos": at / "photos", "boxes": at / "found", "density": at / "maps"}
        tables = at / "labels", at / "splits", at / "out", at / "grader"
        run_model(job, Runtime(at, "cpu", 1), *tables, **files)
        return [row for row in read_table(at / "out", "predictions") if row["split"] == "test"]

    def pairs(self):
        found = read_boxes(self.at / "found")
        return [(found[name], self.boxes[name]) for name in TESTED]


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path)


def test_it_learns_to_count_and_to_box_in_the_photos_pixels(cohort):
    sums = cohort.sums(**QUICK)
    assert np.abs(sums - cohort.counts).mean() < 0.5
    assert [len(found) for found, _ in cohort.pairs()] == sums[64:].round().tolist()
    assert average_precision(cohort.pairs()) > 0.8


def test_grades_alone_teach_it_where_lesions_lie_but_no_count(cohort):
    cohort.label(boxed=())
    cohort.sums(**QUICK)
    peaks, rows = peaks_on_lesions(cohort.pairs()), cohort.predictions()
    assert peaks["top_hits"] >= 0.8 * peaks["photos"] > 0
    assert np.mean([row["grade"] for row in rows] == cohort.grades[64:]) > 0.9
    assert {(row["count"], row["lesion_size"]) for row in rows} == {(None, None)}
    assert np.corrcoef([row["score"] for row in rows], cohort.counts[64:])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("boxed", "counted", "learnt"), [((), NAMES, "counts"), (NAMES[:8], NAMES[8:20], "boxes")]
)
def test_counts_or_a_mix_of_labels_teach_it_to_count(cohort, boxed, counted, learnt):
    cohort.label(boxed, counted)
    cohort.sums(**QUICK)
    assert read_learnt(cohort.at / "found") == learnt
    assert np.abs([row["count"] for row in cohort.predictions()] - cohort.counts[64:]).mean() < 1


def test_a_handful_of_counts_among_grades_give_no_count(cohort):
    cohort.label(boxed=NAMES[:2], counted=NAMES[2:5])
    cohort.sums(min_steps=1, epochs=1)
    assert {row["count"] for row in cohort.predictions()} == {None}


def test_a_visits_grade_is_learnt_from_its_views_together_even_with_one_missing(cohort):
    cohort.label(boxed=(), by_visit=True)
    cohort.split(set(NAMES) - {NAMES[0], NAMES[-1]})
    sums = cohort.sums(**QUICK)
    # A grade that was copied to each view would not tell the worse side of a face from the better.
    sides = np.diff(cohort.counts.reshape(-1, 2))[:, 0]
    assert np.corrcoef(np.diff(sums.reshape(-1, 2))[:, 0], sides)[0, 1] > 0.9
    *whole, alone = cohort.predictions()
    assert [row["probabilities"] for row in whole[::2]] == [r["probabilities"] for r in whole[1::2]]
    assert np.mean([row["grade"] for row in whole] == cohort.grades[64:-2]) > 0.8
    assert alone["grade"] == grade_of(cohort.counts[-2])


LABELS = {
    "boxes": {},
    "grades": {"boxed": ()},
    "counts": {"boxed": (), "counted": NAMES},
    "mixed": {"boxed": NAMES[::3], "counted": NAMES[1::3]},
    "visits": {"boxed": (), "by_visit": True},
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_no_photos_sum_depends_on_its_own_labels_or_on_test_labels(cohort, labels):
    cohort.label(**labels)
    sums, rows = cohort.sums(min_steps=1, epochs=1), cohort.predictions()
    assert np.bincount(cohort.folds[:64]).tolist() == [16] * 4
    assert np.array_equal(cohort.folds[:64:2], cohort.folds[1:64:2])
    cohort.label(**labels, scrambled=TESTED)
    assert np.array_equal(cohort.sums(min_steps=1, epochs=1), sums)
    assert cohort.predictions() == rows
    cohort.label(**labels, scrambled=np.array(NAMES)[cohort.folds == 0])
    assert np.array_equal(cohort.sums(min_steps=1, epochs=1) == sums, cohort.folds == 0)


@pytest.mark.parametrize(("from_boxes", "is_used"), [(True, False), (False, True)])
def test_a_view_with_grafts_from_boxes_is_not_used_without_them(cohort, from_boxes, is_used):
    def sums(noise):
        rows = [
            {
                "tokens": (tokens := plain.one("tokens", name)),
                "worsened_1": tokens + np.float16(noise),
                "windows": np.array([[0, 0, 240, 120]] * 2),
                "grafts": np.array([[[0.1, 0.1, 0.2, 0.2, 1]]], np.float32),
                "from_boxes": np.asarray(from_boxes),
            }
            for name in NAMES
        ]
        write_arrays(cohort.at / "tokens", "tokens", NAMES, rows, recipe=noise)
        return cohort.sums(min_steps=1, epochs=1)

    cohort.label(boxed=())
    plain = Arrays((cohort.at / "tokens").rename(cohort.at / "plain"), "tokens")
    assert np.array_equal(sums(0), sums(1)) != is_used


@pytest.mark.parametrize("within", [0.125, 0.875])
def test_drawn_lesions_teach_the_place_within_a_token_of_which_grades_say_nothing(cohort, within):
    def views(name, place):
        grafted = plain.one("tokens", name).copy()
        grafted[place, place] += 3
        corners = (place + within + np.array([-0.5, -0.5, 0.5, 0.5])) / 12
        return {
            "tokens": plain.one("tokens", name),
            "worsened_1": grafted,
            "grafts": np.float32([[[*corners, 1]]]),
            "from_boxes": np.asarray(False),
        }

    plain = Arrays((cohort.at / "tokens").rename(cohort.at / "plain"), "tokens")
    rows = [views(name, 3 + number % 3 * 3) for number, name in enumerate(NAMES)]
    write_arrays(cohort.at / "tokens", "tokens", NAMES, rows, recipe=1)
    cohort.label(boxed=())
    cohort.sums(**QUICK)
    peaks = [found.ranked().centres[0] / (20, 10) for found, true in cohort.pairs() if true]
    assert np.median(np.array(peaks) % 1, axis=0) == pytest.approx([within] * 2, abs=0.1)


def test_boxes_on_one_subject_are_too_few_to_cross_fit(cohort):
    cohort.label(scrambled=NAMES[2:])
    with pytest.raises(UserError, match="needs lesions boxed on two or more subjects"):
        cohort.sums()


def test_the_heads_train_on_a_gpu_as_on_the_cpu(tmp_path):
    (cohort := Cohort(tmp_path)).label(boxed=NAMES[:20], counted=NAMES[20:40])
    with fake_gpu():
        on_gpu = cohort.sums("mps", min_steps=20, epochs=1)
        assert np.array_equal(cohort.sums("mps", min_steps=20, epochs=1, memory_gb=0), on_gpu)
    np.testing.assert_allclose(on_gpu, cohort.sums(min_steps=20, epochs=1), rtol=1e-3)
