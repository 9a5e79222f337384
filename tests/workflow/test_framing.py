"""A model that finds the face and trains on worsened views, from the study to its export."""

from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image
from typer.testing import CliRunner

from acnegrade import Grader
from acnegrade.cli.app import app
from acnegrade.cohorts.photos import DecodedPhoto, read_photos
from acnegrade.features.drawn_heads import Head, pose
from acnegrade.features.encoder import StoredEncoder
from acnegrade.features.framing import FaceFinder
from acnegrade.features.framing_fit import fit_weights
from acnegrade.inference import adapting
from acnegrade.inference.bundle import Bundle
from acnegrade.inference.exporting import export_bundle
from acnegrade.report.review import draw_pictures
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.tables import read_table
from helpers import SHIPPED, a_face, save_photo

PRETRAINED = {"weights": SHIPPED["encoders"]["dense"]["weights"], "architecture": None}


def assert_close_ups_are_named_until_it_has_learnt_some(bundle, folder):
    wall, rng = np.zeros((300, 300, 3), np.float32), np.random.default_rng(1)
    head = Head.random(rng).draw(pose(30), 25, wall, rng).pixels
    for number in range(3):
        cheek = cv2.resize(head[110:210, 90:176], (240, 280)) + number
        save_photo(folder / f"cheeks/{number}.png", cheek.clip(0, 255).astype(np.uint8))

    def command(name, *arguments, out):
        given = [name, *map(str, arguments), "--out", str(folder / out), "--device", "cpu"]
        return " ".join(CliRunner().invoke(app, given, catch_exceptions=False).stdout.split())

    two = folder / "cheeks/0.png", folder / "cheeks/1.png"
    said = command("grade", bundle, *two, out="before")
    assert "2 photos deferred, as it is a close-up" in said
    assert "further away" in said
    assert "further away" in (folder / "before/grades.csv").read_text(encoding="utf-8")
    with patch.object(adapting, "FEWEST_SUBJECTS", 3):
        command("adapt", bundle, folder / "cheeks", out="adapted")
    grades = Grader.load(folder / "adapted").grade(two)
    assert [bool(grade.grade) and "close_up" not in grade.flags for grade in grades] == [True] * 2


def test_a_face_in_a_wider_frame_is_found_by_the_study_its_bundle_and_its_export(fresh, tmp_path):
    robust = {"face_finder": "finder", "worsened_views": 1}
    fresh.configure(
        run=["best"],
        encoders={"dense": robust, "finder": {"size": 64, "layers": [1]}},
        stress={"report": True, "photos": 2, "shake": 0.01, "shadow": 0.4, "tilt": 20},
    )
    for name in sorted(path.name for path in (fresh.data / "boxes").iterdir())[:2]:
        (fresh.data / "boxes" / name).unlink()
    assert "they are encoded whole" in fresh.run("bundles").output  # its finder is untrained
    assert Bundle.open(fresh.results / "bundles/best").config.finder is None
    fresh.configure(encoders={"finder": PRETRAINED | {"size": 224, "layers": [6]}})
    fresh.run()
    report = (fresh.results / "report.html").read_text(encoding="utf-8")
    assert "A face finder" in report
    assert "Worsened copies" in report

    own = {row["photo"]: row for row in fresh.predictions("best") if row["split"] == "test"}
    tried = read_table(fresh.results / "guards/clinic/predictions.parquet", "predictions")
    assert {row["photo"] for row in tried} == own.keys()
    for row in tried:
        np.testing.assert_allclose(row["score"], own[row["photo"]]["score"], rtol=1e-5)

    wide = Image.new("RGB", (900, 600), (40, 90, 60))
    wide.paste(Image.open(fresh.data / "photos" / min(own)), (540, 40))
    bundle = fresh.results / "bundles/best"
    export_bundle(Bundle.open(bundle), tmp_path / "export", Runtime(tmp_path / "cache", "cpu", 1))
    [grade], [exported] = (Grader.load(its).grade([wide]) for its in (bundle, tmp_path / "export"))
    np.testing.assert_allclose(exported.map, grade.map, atol=0.002)
    assert (exported.coverage, exported.region_counts) == (grade.coverage, grade.region_counts)
    assert Bundle.open(tmp_path / "export").regions_file
    cells = np.array(grade.map)
    assert cells.sum() > 0.5
    assert cells[:, : len(cells) // 2].sum() == 0  # the left half was not searched
    assert min(box.x0 for box in grade.boxes) > 450

    grader = Grader.load(bundle)
    [fold], photo = grader.folds, DecodedPhoto.from_image(wide, "wide")
    searched = draw_pictures(photo, grader.guard(fold.predict([photo], {})), [fold])[
        "The square that was searched"
    ]
    assert searched[10, 10].tolist() == [13, 30, 20]  # a third as bright
    assert np.array_equal(searched[140, 500], photo.pixels(640)[140, 500])

    [temple] = grader.grade([load_sample_image("china.jpg")])
    assert (temple.status, temple.reason) == ("retake", "no face was found in it")

    assert_close_ups_are_named_until_it_has_learnt_some(bundle, tmp_path)

    # `adapt` teaches its monitor the views that the study's monitor had of photos without boxes.
    photos = read_photos(fresh.results / "cohorts/clinic/photos.parquet")[:2]
    stored = Arrays(fresh.results / "features/clinic/density/density/0.zarr", "density")
    views = [
        stored.many(n, [p.photo for p in photos]) for n in ("embedding", "worsened_embeddings")
    ]
    expected = np.hstack([views[0][:, None], views[1]])
    np.testing.assert_allclose(fold.observe(photos, {}).views("tokens"), expected, atol=1e-3)

    fresh.configure(
        models={"count_rule": {"boxes": "density", "confidence": 0}}, run=["count_rule"]
    )
    fresh.run("bundles")
    [counted] = Grader.load(fresh.results / "bundles/count_rule").grade([wide])
    assert [box[:4] for box in counted.boxes] == [box[:4] for box in grade.boxes]


def test_a_finder_that_learns_from_distant_faces_frames_each_one_whole(fresh, tmp_path):
    encoders = {"finder": PRETRAINED | {"size": 224, "layers": [6]}}
    fresh.configure(run=["best"], encoders=encoders | {"dense": {"face_finder": "finder"}})
    fresh.run("results/tiny/weights/encoders/finder")
    runtime = Runtime(tmp_path / "cache", "cpu", 1)
    encoder = StoredEncoder(fresh.results / "weights/encoders/finder", 224, "fp32", runtime)
    finder, photos = FaceFinder(encoder, [6]), []
    for tone in range(10):
        room = Image.new("RGB", (900, 900), (70, 100, 140))
        room.paste(Image.fromarray(a_face(tone, tone)), (200 + 10 * tone, 300))
        photos.append(DecodedPhoto.from_image(room, str(tone)))
    finder = replace(finder, weights=fit_weights(finder, photos))
    frames = [finder.frame(photo.image()) for photo in photos]
    assert [frame.faces for frame in frames] == [1] * 10
    # A face fills 38% of its square, which is thus a little wider than the drawing of 400 pixels.
    np.testing.assert_allclose([frame.window.width for frame in frames], 450, rtol=0.2)
