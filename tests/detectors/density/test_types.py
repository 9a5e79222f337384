"""Lesion types on made-up tokens: one channel lights up on any lesion, and another on red ones."""

import numpy as np
import pytest

from acnegrade.boxes import Boxes, count_by_type
from acnegrade.detectors.spec import DetectorJob
from acnegrade.detectors.stages import detect_lesions, train_detector
from acnegrade.methods.model import run_model
from acnegrade.methods.spec import ModelJob
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.tables import (
    read_boxes,
    read_lesion_types,
    read_table,
    read_typed_counts,
    typed_counts_cell,
    write_boxes,
    write_table,
)
from fake_gpu import fake_gpu
from helpers import DEFAULTS, changed

NAMES = [f"p{number:02d}" for number in range(80)]
TESTED = NAMES[60:]
TYPES = ("red", "pale")
SCALE = Scale(grades=("low", "middle", "high"))  # by the red lesions alone
QUICK = {"learning_rate": 0.02, "weight_decay": 0.05, "width": 8, "min_steps": 150}
DENSITY = DEFAULTS.detectors["density"]
SPEC = changed(DENSITY, max_boxes=50, density=changed(DENSITY.density, encoders=("e",), **QUICK))


class Cohort:
    def __init__(self, at):
        rng, self.at, self.boxes, rows = np.random.default_rng(0), at, {}, []
        for name in NAMES:
            tokens, boxes, types = rng.normal(0, 0.2, (12, 12, 4)).astype(np.float16), [], []
            red_share = rng.random()
            for cell in rng.choice(16, rng.integers(4, 10), replace=False):
                y, x = 3 * (cell // 4) + 1, 3 * (cell % 4) + 1
                types.append("red" if rng.random() < red_share else "pale")
                tokens[y, x, :2] += [3, 2 if types[-1] == "red" else -2]
                boxes.append([20 * x, 10 * y, 20 * x + 20, 10 * y + 10, 1])
            rows.append({"tokens": tokens})
            self.boxes[name] = Boxes.of(boxes, types)
        self.counts = {name: count_by_type(boxes, TYPES) for name, boxes in self.boxes.items()}
        self.grades = {n: int(np.digitize(self.counts[n]["red"], [1.5, 4.5])) for n in NAMES}
        write_arrays(at / "tokens", "tokens", NAMES, rows, recipe=0)
        photos = ({"photo": n, "sha256": n, "width": 240, "height": 120} for n in NAMES)
        write_table(at / "photos", "photos", photos)
        write_table(at / "pairs", "duplicates", [])

    def label(self, typed=(), counted=(), of=TYPES, swapped=(), hidden=None):
        """All photos have boxes. Those of `typed` have types, and `counted` have typed counts."""
        other = dict(zip(TYPES, TYPES[::-1], strict=True))
        boxes, labels = {}, []
        for name, drawn in self.boxes.items():
            types = [other[its] if name in swapped else its for its in drawn.lesion_type]
            boxes[name] = Boxes.of(drawn.rows, types if name in typed else None)
            counts = {its: types.count(its) for its in of if name in counted}
            label = {"grade": self.grades[name], "count": len(drawn)}
            labels.append({"photo": name, "typed_counts": typed_counts_cell(counts), **label})
        write_table(self.at / "labels", "labels", labels)
        write_boxes(self.at / "true", {"r": boxes}, "r")
        rows = (
            {"photo": n, "fold": 0, "split": "test" if n in TESTED else "train", "group": n}
            for n in NAMES
        )
        write_table(self.at / "splits", "splits", (row | {"hidden": hidden} for row in rows))

    def detect(self, types=TYPES, device="cpu"):
        at, facts = self.at, {"lesion_sizes": {"c": None}, "scales": {"c": SCALE}, "types": types}
        job = DetectorJob(detector=SPEC, name="d", cohort="c", fold=0, **facts)
        runtime, tokens = Runtime(at / device, device, 1), [at / "tokens"]
        tables = [at / "photos"], [at / "labels"], [at / "true"], at / "pairs"
        train_detector(job, runtime, *tables, at / "heads", at / "splits", tokens=tokens)
        detect_lesions(job, runtime, at / "photos", at / "heads", at / "found", tokens, at / "maps")
        return Arrays(at / "maps", "density")

    def predictions(self, model="best", **changes):
        at, method = self.at, changed(DEFAULTS.models[model], **changes)
        job = ModelJob(name=model, method=method, fold=0, scale=SCALE, synthetic=True)
        files = {"photos": at / "photos", "boxes": at / "found", "density": at / "maps"}
        tables = at / "labels", at / "splits", at / "out", at / "grader"
        run_model(job, Runtime(at, "cpu", 1), *tables, **files)
        return [row for row in read_table(at / "out", "predictions") if row["split"] == "test"]

    def error(self, rows):
        pairs = ((read_typed_counts(row), self.counts[row["photo"]]) for row in rows)
        return np.mean([abs(ours[name] - true[name]) for ours, true in pairs for name in TYPES])


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The tests share its density heads, which no type changes."""
    return Cohort(tmp_path_factory.mktemp("typed"))


pytestmark = pytest.mark.slow

LABELS = {
    "typed boxes": {"typed": NAMES},
    "a few typed boxes": {"typed": NAMES[:12]},
    "typed counts": {"counted": NAMES},
    "counts of one type": {"counted": NAMES, "of": ["red"]},
    "some of each": {"typed": NAMES[:6], "counted": NAMES[6:20]},
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_it_learns_each_types_count_and_they_add_up(cohort, labels):
    cohort.label(**labels)
    cohort.detect()
    for rows in cohort.predictions(), cohort.predictions("count_trees"):
        assert cohort.error(rows) < 0.7  # halving each true count would be off by 1.8
        assert all(sum(read_typed_counts(row).values()) == row["count"] for row in rows)


def test_a_box_has_the_type_of_the_lesion_under_it(cohort):
    cohort.label(typed=NAMES)
    cohort.detect()
    found, right = read_boxes(cohort.at / "found"), []
    for name in TESTED:
        nearest = found[name].iou(cohort.boxes[name]).argmax(axis=1)
        right += list(found[name].lesion_type == cohort.boxes[name].lesion_type[nearest])
    assert np.mean(right) > 0.9


def test_types_change_no_head_map_or_box(cohort):
    def results(types):
        maps = cohort.detect(types).many("density", NAMES)
        boxes = [its.rows.tolist() for its in read_boxes(cohort.at / "found").values()]
        return (cohort.at / "heads/e.safetensors").read_bytes(), maps.tolist(), boxes

    cohort.label(typed=NAMES)
    assert results(TYPES) == results(())
    assert all("typed_counts" not in row for row in cohort.predictions())


def test_the_grader_takes_up_the_composition_where_the_scale_rests_on_it(cohort):
    def accuracy(rows):
        return np.mean([row["grade"] == cohort.grades[row["photo"]] for row in rows])

    cohort.label(typed=NAMES)
    cohort.detect()
    assert accuracy(cohort.predictions()) >= 0.85
    assert accuracy(cohort.predictions(composition=False)) < 0.65


@pytest.mark.parametrize("given", ["typed", "counted"])
def test_no_photos_types_depend_on_its_own_labels_or_on_test_labels(cohort, given):
    def type_sums(swapped):
        cohort.label(**{given: NAMES}, swapped=swapped)
        return cohort.detect().many("type_sums", NAMES)

    sums, first = (
        type_sums(()),
        Arrays(cohort.at / "maps", "density").many("inner_fold", NAMES) == 0,
    )
    assert np.array_equal(type_sums(TESTED), sums)
    assert np.array_equal((type_sums(np.array(NAMES)[first]) == sums).all(axis=1), first)


@pytest.mark.parametrize("labels", [{"typed": NAMES[:1]}, {"counted": NAMES, "hidden": ["count"]}])
def test_too_few_types_or_those_held_back_teach_none_and_it_says_so(cohort, labels, capsys):
    cohort.label(**labels)
    cohort.detect()
    assert read_lesion_types(cohort.at / "found") == ()
    assert "learns no lesion types" in "".join(capsys.readouterr())


def test_types_are_learnt_on_a_gpu_as_on_the_cpu(tmp_path):
    (cohort := Cohort(tmp_path)).label(typed=NAMES[:30], counted=NAMES[30:60])
    with fake_gpu():
        on_gpu = cohort.detect(device="mps").many("type_sums", TESTED)
    np.testing.assert_allclose(on_gpu, cohort.detect().many("type_sums", TESTED), atol=0.01)
