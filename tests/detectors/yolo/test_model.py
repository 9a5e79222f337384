"""Real Ultralytics training, on a few drawn photos."""

import shutil
import socket

import numpy as np
import pytest
import torch
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.demo import draw_cohort
from acnegrade.cohorts.scan import scan
from acnegrade.detectors.spec import DetectorJob, FetchJob
from acnegrade.detectors.stages import detect_lesions, fetch_detector, train_detector
from acnegrade.detectors.yolo import fit
from acnegrade.detectors.yolo.fit import save_state
from acnegrade.detectors.yolo.network import open_model, open_plain, ultralytics
from acnegrade.errors import UserError
from acnegrade.evaluation.detection import average_precision
from acnegrade.networks.in_torch import read_tensors
from acnegrade.runtime import Runtime
from acnegrade.schema import Drawing
from acnegrade.store.hub import WEIGHTS_FILE, model_file
from acnegrade.store.tables import (
    read_all_boxes,
    read_boxes,
    read_lesion_types,
    write_boxes,
    write_table,
)
from clinic import Clinic
from helpers import DEFAULTS, changed

pytestmark = pytest.mark.slow

YOLO = DEFAULTS.detectors["yolo"]


class Bench:
    types = ()

    def __init__(self, at):
        self.at = at
        self.runtime = Runtime(at / "cache", "cpu", 1)
        draw_cohort(Drawing(subjects=4, duplicates=0, size=384, seed=0), at / "demo")
        scan(at / "demo/photos", at / "cache").write(at / "scan")
        photos = Clinic(at / "demo", ()).read(boxes="boxes").raters["rater"].by_photo
        write_boxes(at / "boxes", {"rater": photos}, "rater")
        write_table(at / "pairs", "duplicates", [])
        write_table(at / "labels", "labels", ({"photo": name} for name in photos))
        self.held_out = [photo for photo in photos if "right" in photo]
        splits = {photo: "test" if photo in self.held_out else "train" for photo in photos}
        write_table(
            at / "splits",
            "splits",
            ({"photo": p, "fold": 0, "split": s, "group": p} for p, s in splits.items()),
        )

    def job(self, lesion_size=None, **changes):
        facts = {"lesion_sizes": {"c": lesion_size}, "types": self.types}
        spec = changed(YOLO, by_type=bool(self.types), **changes)
        return DetectorJob(detector=spec, name="yolo", cohort="c", fold=0, **facts)

    def fetch(self, architecture=YOLO.architecture, weights=None):
        job = FetchJob(detector=changed(YOLO, architecture=architecture, weights=weights))
        fetch_detector(job, self.runtime, self.at / "first")

    def train(self, image_size, inner_folds=1, **training):
        at, training = self.at, changed(YOLO.training, **training)
        job = self.job(image_size=image_size, inner_folds=inner_folds, training=training)
        tables = [at / "scan"], [at / "labels"], [at / "boxes"], at / "pairs"
        train_detector(job, self.runtime, *tables, at / "trained", at / "splits", at / "first")

    def detect(self, image_size, photos="scan", floor=0.01, zoom=None):
        size = zoom and YOLO.lesion_pixels / zoom
        job = self.job(size, image_size=image_size, confidence_floor=floor, max_boxes=100)
        detect_lesions(job, self.runtime, self.at / photos, self.at / "trained", self.at / "found")
        return read_boxes(self.at / "found")


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_it_learns_with_no_network_and_its_boxes_are_in_the_photos_pixels(bench, monkeypatch):
    bench.fetch()
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *given, **_: attempts.append(given) or [])
    photos = {path: path.read_bytes() for path in (bench.at / "demo/photos").iterdir()}
    bench.train(384, tile=64, epochs=12, batch=8)
    found, true = bench.detect(384), read_boxes(bench.at / "boxes")
    assert average_precision([(found[photo], true[photo]) for photo in bench.held_out]) > 0.5
    assert not attempts
    assert all(path.read_bytes() == data for path, data in photos.items())

    (bench.at / "large").mkdir()
    for photo in bench.held_out:
        with Image.open(bench.at / "demo/photos" / photo) as image:
            image.resize((3 * image.width, 3 * image.height)).save(bench.at / "large" / photo)
    scan(bench.at / "large", bench.at / "cache").write(bench.at / "large scan")
    for large in (bench.detect(384, "large scan"), bench.detect(160, "large scan", zoom=1 / 3)):
        assert average_precision([(large[photo], true[photo].times(3, 3)) for photo in large]) > 0.5


def test_it_learns_lesion_types_though_a_photo_has_boxes_without_them(bench):
    """Four photos cannot teach the demo's own types, so every other lesion is turned blue."""
    bench.types, true = ("red", "blue"), read_boxes(bench.at / "boxes")
    for photo, its in true.items():
        true[photo] = Boxes.of(its.rows, np.resize(bench.types, len(its)))
        pixels = np.array(Image.open(path := bench.at / "demo/photos" / photo))
        for x0, y0, x1, y1 in its.corners[1::2].astype(int):
            pixels[y0:y1, x0:x1] = pixels[y0:y1, x0:x1, ::-1]
        Image.fromarray(pixels).save(path, quality=95)
    scan(bench.at / "demo/photos", bench.at / "cache").write(bench.at / "scan")
    untyped = {"s002_left.jpg": Boxes.of(true["s002_left.jpg"].rows)}
    write_boxes(bench.at / "boxes", {"rater": true | untyped}, "rater")
    bench.fetch()
    bench.train(384, tile=64, epochs=12, batch=8)
    found = bench.detect(384)
    assert read_lesion_types(bench.at / "found") == bench.types
    for name in bench.types:
        pairs = [
            [its[p][its[p].have_type([name])] for its in (found, true)] for p in bench.held_out
        ]
        assert average_precision(pairs) > 0.4


def test_the_backbone_holds_imagenets_weights(bench):
    bench.fetch()
    built = open_model(bench.at / "first/model.pt").model.model[0].m[6][1].conv2.weight
    published = read_tensors(model_file(YOLO.backbone, WEIGHTS_FILE))["layer3.1.conv2.weight"]
    torch.testing.assert_close(built, published, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("architecture", ["yolo12s.yaml", "yolo26n.yaml"])
def test_ultralytics_architectures_train_on_whole_photos_and_from_a_checkpoint(bench, architecture):
    bench.fetch(architecture)
    bench.train(64, tile=None, epochs=1, mosaic=1.0)
    (bench.at / "trained/model.pt").rename(bench.at / "mine.pt")
    bench.fetch(weights=str(bench.at / "mine.pt"))
    bench.train(64, tile=None, epochs=1)
    assert open_model(bench.at / "trained/model.pt").model.yaml["yaml_file"] == architecture
    assert all(len(boxes) for boxes in bench.detect(64, floor=1e-6).values())
    pickled, plain = (
        open_model(bench.at / "trained/model.pt"),
        open_plain(bench.at / "trained/model.safetensors"),
    )
    pixels = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(plain.model.fuse()(pixels)[0], pickled.model.fuse()(pixels)[0])


def test_cross_fitted_a_training_photo_is_searched_by_a_detector_that_never_saw_it(bench):
    """So its own boxes, however wrong, change nothing in what is found on it."""

    def found():
        bench.train(192, inner_folds=2, tile=64, epochs=2, batch=4)
        return bench.detect(192, floor=1e-6)

    bench.fetch()
    before, boxes = found(), read_all_boxes(bench.at / "boxes")
    boxes["rater"]["s003_left.jpg"] = boxes["rater"]["s003_left.jpg"][:1]
    write_boxes(bench.at / "boxes", boxes, "rater")
    after = found()
    assert len(before["s003_left.jpg"])
    assert np.array_equal(before["s003_left.jpg"].rows, after["s003_left.jpg"].rows)
    assert not np.array_equal(before["s003_right.jpg"].rows, after["s003_right.jpg"].rows)


@pytest.fixture
def steps(bench, monkeypatch):
    """Grows with each step. A training of four epochs, of two steps each, has been stopped."""
    steps = []

    class StopsInTheThirdEpoch(fit.Progress):
        def advance(self):
            steps.append(None)
            if len(steps) == 5:
                raise KeyboardInterrupt

    bench.fetch()

    def save_with_numpys_rates(trainer, folder):  # as Ultralytics 8.4.25 sets them
        for group in trainer.optimizer.param_groups:
            group["lr"] = np.float64(group["lr"])
        save_state(trainer, folder)

    monkeypatch.setattr(fit, "Progress", StopsInTheThirdEpoch)
    monkeypatch.setattr(fit, "save_state", save_with_numpys_rates)
    with pytest.raises(KeyboardInterrupt):
        bench.train(64, tile=None, epochs=4, batch=2)
    return steps


@pytest.mark.parametrize("file", ["resume.pt", "state-2.pt"])
def test_a_training_with_a_damaged_checkpoint_starts_again(bench, steps, file):
    [path] = (bench.at / "cache").rglob(file)
    path.write_bytes(path.read_bytes()[:1000])
    bench.train(64, tile=None, epochs=4, batch=2)
    assert len(steps) == 5 + 8


def test_a_stopped_training_goes_on_from_its_last_epoch(bench, steps):
    assert not (bench.at / "trained").exists()
    bench.train(64, tile=None, epochs=4, batch=2)
    assert len(steps) == 5 + 4
    assert not list((bench.at / "cache").rglob("*.png"))
    resumed = (bench.at / "trained/model.safetensors").read_bytes()
    shutil.rmtree(bench.at / "cache")
    bench.train(64, tile=None, epochs=4, batch=2)
    assert (bench.at / "trained/model.safetensors").read_bytes() == resumed


def test_weights_that_cannot_be_downloaded_are_an_error(bench, monkeypatch):
    def unreachable(_):
        raise ConnectionError("no route")

    monkeypatch.setattr(ultralytics().utils.downloads, "attempt_download_asset", unreachable)
    with pytest.raises(UserError, match=r"Cannot get the weights `yolo11s\.pt` .*no route"):
        bench.fetch(weights="yolo11s.pt")
    assert not (bench.at / "first").exists()


def test_a_file_that_is_no_detector_is_an_error(bench):
    (bench.at / "notes.pt").write_text("hello")
    with pytest.raises(UserError, match=r"notes\.pt: Ultralytics cannot load this detector"):
        bench.fetch(weights=str(bench.at / "notes.pt"))
