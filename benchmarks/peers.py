"""`best` beside what a user would pick instead, on one fold of a study and on one core.

    python benchmarks/peers.py results/acne04-best

The peers need only the study's target `audit`. `best` gets its row once the study also has its
`fold_bundles`. Every choice is made on the validation photos, and times are processor seconds.
"""

import argparse
from collections.abc import Callable, Sequence
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time
from typing import NamedTuple

import numpy as np
import polars as pl
import timm
import torch
from sklearn.metrics import cohen_kappa_score
from torch.nn.functional import kl_div, one_hot
from torchvision.transforms import v2

from acnegrade.cohorts.folds import SEEN_BY_ALL
from acnegrade.cohorts.photos import Photo, read_photos, resized
from acnegrade.detectors.model import Example, TrainingSet
from acnegrade.detectors.yolo.detect import TrainedYolo, detect
from acnegrade.detectors.yolo.model import YoloFinder
from acnegrade.detectors.yolo.spec import CHECKPOINT_FILE, Yolo, YoloTraining
from acnegrade.inference.grader import Grader, open_for_grading
from acnegrade.runtime import Runtime, keep_freed_memory
from acnegrade.settings import parse_scale
from acnegrade.store.tables import read_boxes, read_labels, read_splits

COHORT, SCALE = "acne04", parse_scale("hayashi")
REFUSED = -1  # counts as a wrong grade
SIDE, BATCH = 224, 16
SIGMA, GRADE_WEIGHT = 3, 0.6  # Wu's

Grade = Callable[[list[Photo]], tuple[Sequence[int], Sequence[int]]]  # the grades and the counts


class Split(NamedTuple):
    photos: list[Photo]
    grades: np.ndarray
    counts: np.ndarray


def read_fold(study: Path, fold: int) -> list[Split]:
    """Return the training, validation and test photos."""
    tables = study / "cohorts" / COHORT
    labels = read_labels(tables / "labels.parquet")
    split_of = read_splits(tables / "splits.parquet", fold)
    photos, splits = read_photos(tables / "photos.parquet"), []
    for name in ("train", "validation", "test"):
        chosen = [photo for photo in photos if split_of.get(photo.photo) == name]
        columns = (np.array([labels[p.photo][key] for p in chosen]) for key in ("grade", "count"))
        splits.append(Split(chosen, *columns))
    return splits


def fit_resnet(train: Split, validation: Split, name: str, epochs: int, runtime: Runtime) -> Grade:
    """Fine-tune a grade head and a count head on label distributions, as Wu et al. (2019) do."""
    counts, grades = torch.arange(train.counts.max() + 1), len(SCALE.grades)
    by_grade = one_hot(torch.tensor([SCALE.grade_of(n) for n in counts.tolist()]), grades).float()
    targets = (-(((torch.tensor(train.counts)[:, None] - counts) / SIGMA) ** 2) / 2).softmax(1)
    network = timm.create_model(name, pretrained=True, num_classes=grades + len(counts))
    network = network.to(memory_format=torch.channels_last)
    normalise = v2.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    augment = v2.Compose([v2.RandomCrop(SIDE), v2.RandomHorizontalFlip(), v2.RandomRotation(20)])

    def decode(photos: list[Photo], side: int) -> torch.Tensor:
        pixels = np.stack([resized(photo.pixels(), side, side) for photo in photos])
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def forward(images: torch.Tensor) -> list[torch.Tensor]:
        """Return the distributions of the grade, of the grade by the count, and of the count."""
        images = normalise(images / 255).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=runtime.supports("bf16")):
            logits = network(images).float()
        grade, count = logits[:, :grades].softmax(1), logits[:, grades:].softmax(1)
        return [grade, count @ by_grade, count]

    @torch.no_grad()
    def predict(images: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        network.eval()
        grade, implied, count = map(torch.cat, zip(*map(forward, images.split(BATCH)), strict=True))
        return (grade + implied).argmax(1).numpy(), count.argmax(1).numpy()

    images, held_out = decode(train.photos, 256), decode(validation.photos, SIDE)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    steps = epochs * -(-len(images) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, steps, pct_start=0.1)
    weights, best = (GRADE_WEIGHT / 2, GRADE_WEIGHT / 2, 1 - GRADE_WEIGHT), 0.0
    for epoch in range(1, epochs + 1):
        network.train()
        for batch in torch.randperm(len(images)).split(BATCH):
            found = forward(torch.stack([augment(image) for image in images[batch]]))
            wanted = targets[batch] @ by_grade, targets[batch] @ by_grade, targets[batch]
            optimiser.zero_grad()
            sum(
                weight * kl_div((ours + 1e-4).log(), theirs, reduction="batchmean")
                for weight, ours, theirs in zip(weights, found, wanted, strict=True)
            ).backward()
            optimiser.step()
            schedule.step()
        accuracy = (predict(held_out)[0] == validation.grades).mean()
        print(f"{name}, epoch {epoch}: {accuracy:.1%} of the validation grades", flush=True)
        if accuracy >= best:
            best, kept = accuracy, deepcopy(network.state_dict())
    network.load_state_dict(kept)
    return lambda photos: predict(decode(photos, SIDE))


def fit_yolo(train: Split, validation: Split, boxes: Path, epochs: int, runtime: Runtime) -> Grade:
    """Train Ultralytics' detector, and count its boxes above the confidence that counts best."""
    training = YoloTraining(epochs=epochs, precision=runtime.fastest_precision(with_int8=False))
    spec = Yolo(training=training)
    finder, first, trained = YoloFinder(spec, runtime), runtime.cache / "a", runtime.cache / "b"
    first.mkdir()
    trained.mkdir()
    finder.fetch(first).write(first)
    drawn = read_boxes(boxes)
    examples = [Example(COHORT, photo, drawn[photo.photo], SEEN_BY_ALL) for photo in train.photos]
    finder.fit(TrainingSet(examples, [], {COHORT: None}, {}, first, [], {}), trained)
    network = TrainedYolo(trained / CHECKPOINT_FILE, ["lesion"], runtime)
    confidences = np.arange(0.02, 0.6, 0.005)

    def count(photos: list[Photo]) -> np.ndarray:
        """Count at each confidence: (photos, confidences)."""
        found = detect(photos, spec, None, network, runtime)
        return np.array([(boxes.confidence[:, None] >= confidences).sum(0) for boxes in found])

    chosen = np.abs(count(validation.photos) - validation.counts[:, None]).mean(0).argmin()
    print(f"YOLO: a confidence of {confidences[chosen]:.3f}", flush=True)

    def grade(photos: list[Photo]) -> tuple[list[int], np.ndarray]:
        counts = count(photos)[:, chosen]
        return [SCALE.grade_of(n) for n in counts], counts

    return grade


def load_best(study: Path, fold: int, runtime: Runtime) -> tuple[Grade, float]:
    """Open the fold's bundle, and add up what the study spent on encoding and training for it."""
    grader = Grader(open_for_grading(study / f"fold_bundles/best/{fold}"), runtime, cached=False)
    jobs = "frames/**/*", "tokens/**/*", f"detector/**/{fold}", f"maps/**/{fold}", f"*/best/{fold}"
    files = {file for job in jobs for file in study.glob(f"benchmarks/{job}.tsv")}

    def grade(photos: list[Photo]) -> tuple[list[int], list[int]]:
        found = grader.grade([photo.path for photo in photos])
        grades = [SCALE.grades.index(one.grade) if one.grade else REFUSED for one in found]
        return grades, [one.count or 0 for one in found]

    return grade, sum(pl.read_csv(file, separator="\t")["cpu_time"].item() for file in files)


def table_row(name: str, grade: Grade, training_seconds: float, test: Split) -> str:
    start = process_time()
    grades, counts = map(np.array, grade(test.photos))
    seconds = 100 * (process_time() - start) / len(grades)
    accuracy, error = 100 * (grades == test.grades).mean(), np.abs(counts - test.counts).mean()
    kappa = cohen_kappa_score(test.grades, grades, weights="quadratic")
    figures = f"{accuracy:.1f} | {kappa:.3f} | {error:.2f} | {training_seconds:.0f} | {seconds:.1f}"
    return f"| {name} | {figures} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("study", type=Path)
    parser.add_argument("--fold", type=int, default=0)
    parser.add_argument("--resnet", default="resnet18.a1_in1k", help="any model of timm's")
    parser.add_argument("--resnet-epochs", type=int, default=18, help="0 leaves it out")
    parser.add_argument("--yolo-epochs", type=int, default=4, help="0 leaves it out")
    given = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    train, validation, test = read_fold(given.study, given.fold)
    boxes, rows = given.study / f"boxes/{COHORT}/raters.parquet", []
    peers = [
        (f"{given.resnet}, label distributions", fit_resnet, given.resnet, given.resnet_epochs),
        ("YOLO, count rule", fit_yolo, boxes, given.yolo_epochs),
    ]
    with TemporaryDirectory() as scratch:
        runtime = Runtime(Path(scratch), "cpu", 1)
        if (given.study / f"fold_bundles/best/{given.fold}").exists():
            rows.append(table_row("`best`", *load_best(given.study, given.fold, runtime), test))
        for name, fit, source, epochs in peers:
            if epochs:
                start = process_time()
                grade = fit(train, validation, source, epochs, runtime)
                rows.append(table_row(name, grade, process_time() - start, test))
    print("| Model | Accuracy, % | Kappa | Count MAE | Training, s | 100 photos, s |")
    print("|---" * 6 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
