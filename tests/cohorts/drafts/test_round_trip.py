"""From `acnegrade draft`, through what each tool exports, to the cohort's boxes."""

import json
import shutil
from xml.etree.ElementTree import SubElement, parse

import numpy as np
import pytest
from PIL import Image

from acnegrade.boxes import Boxes
from acnegrade.cohorts.annotations.drafts import DraftName, box_checksum
from acnegrade.errors import UserError
from acnegrade.store.tables import write_boxes
from helpers import noise, save_photo
from rater import NO_LESIONS, cvat_export, label_studio_export, photos_of, tasks_of

ANN, BO, CY, DI, ED, FLO = (f"{p}/left.png" for p in ("ann", "bo", "cy", "di", "ed", "flo"))
# The model's two boxes, widened to whole pixels and cut to the 64×48 photo.
FIRST, SECOND = ([10, 5, 21, 15], "papule & co"), ([50, 30, 64, 47], "")


def boxes_in(checked):
    return {
        photo: list(zip(its.corners.round(3).tolist(), its.lesion_type, strict=True))
        for photo, its in checked.raters["rater"].by_photo.items()
    }


def without_first(draft):
    return draft[1:]


def test_label_studio_gives_back_what_was_submitted_and_nothing_else(clinic):
    told = clinic.draft(9).stdout
    assert "6 photos, with 10 model-labelled boxes by best" in told
    assert "their number is only a guess" in told

    def retyped(draft):
        draft[1]["value"]["rectanglelabels"] = ["nodule"]
        return draft

    edits = {ANN: without_first, BO: retyped, CY: lambda draft: draft[::-1], DI: lambda _: []}
    edits[FLO] = lambda _: [NO_LESIONS]
    clinic.write("done.json", label_studio_export(clinic.round(), edits))
    checked = clinic.read(boxes="done.json")
    changed = {ANN: [SECOND], BO: [FIRST, (SECOND[0], "nodule")], DI: [], FLO: []}
    assert boxes_in(checked) == changed | {CY: [SECOND, FIRST]}
    counts = [checked.listings[photo].count for photo in (ANN, BO, CY, DI, ED, FLO)]
    assert counts == [1, 2, 2, 0, None, 0]
    assert checked.raters["rater"].model_labelled == []


@pytest.mark.parametrize("seconds", [None, 4.2])
def test_an_unchanged_draft_is_the_raters_only_if_its_task_was_opened(clinic, seconds):
    clinic.draft(6)
    tasks = json.loads(label_studio_export(clinic.round(), {ANN: list, FLO: list}))
    for work in (work for task in tasks for work in task["annotations"]):
        work |= {"parent_prediction": 1, "lead_time": seconds}
    clinic.write("done.json", json.dumps(tasks))
    checked = clinic.read(boxes="done.json")
    assert boxes_in(checked) == ({ANN: [FIRST, SECOND], FLO: []} if seconds else {})
    assert checked.raters["rater"].model_labelled == ([] if seconds else [ANN, FLO])


def test_an_unchanged_draft_in_cvat_is_the_raters_with_the_tag_or_a_touched_box(clinic):
    clinic.draft(6)

    def tagged(image):
        SubElement(image, "tag", label="checked", source="manual")

    edits = {ANN: tagged, BO: lambda image: image[0].set("source", "manual"), FLO: tagged}
    cvat_export(clinic.round(), edits, clinic.folder / "done.zip")
    checked = clinic.read(boxes="done.zip")
    assert boxes_in(checked) == {ANN: [FIRST, SECOND], BO: [FIRST, SECOND], FLO: []}
    assert checked.raters["rater"].model_labelled == [CY, DI, ED]
    assert any("model-labelled" in text and CY in text for text in checked.remarks.notices)


def test_cvat_gives_back_corrections_and_an_empty_photo_is_clear_only_with_the_tag(clinic):
    clinic.draft(6)

    def emptied(image):
        image[:] = []

    def tagged(image):
        emptied(image)
        SubElement(image, "tag", label="no lesions", source="manual")

    def clicked(image):
        SubElement(image, "box", label="lesion", xtl="3", ytl="3", xbr="3", ybr="3")

    edits = {ANN: lambda image: image[0].set("xbr", "23.50"), BO: emptied, CY: tagged, DI: clicked}
    cvat_export(clinic.round(), edits, clinic.folder / "job_7.zip")
    for setting in ("auto", "not_annotated"):
        checked = clinic.read(boxes="job_7.zip", no_boxes_means=setting)
        assert boxes_in(checked) == {ANN: [([10, 5, 23.5, 15], FIRST[1]), SECOND], CY: []}
        assert checked.raters["rater"].model_labelled == [DI, ED]
        assert any(text.endswith(f"annotated: {BO}, {FLO}.") for text in checked.remarks.notices)
    [problem] = clinic.problems(boxes="job_7.zip", no_boxes_means="no_lesions")
    assert "unfinished photos would count as having no lesions" in problem


def test_drafts_that_never_met_a_rater_give_no_box_and_no_count(clinic):
    clinic.draft(6)
    checked = clinic.read(boxes=str(clinic.round() / "cvat/drafts.xml"))
    assert boxes_in(checked) == {}
    assert {row.count for row in checked.listings.values()} == {None}
    assert checked.raters["rater"].model_labelled == [ANN, BO, CY, DI, ED]


def test_a_renamed_label_is_a_correction_only_where_classes_matter(clinic):
    found = {"density": dict.fromkeys(clinic.read().listings, Boxes.of([1, 2, 9, 9, 1]))}
    write_boxes(clinic.results / "boxes/own/density/0.parquet", found, "density")
    clinic.draft(6)
    cvat_export(clinic.round(), {ANN: lambda i: i[0].set("label", "spot")}, clinic.folder / "a.zip")
    assert boxes_in(clinic.read(boxes="a.zip")) == {}
    assert list(boxes_in(clinic.read(boxes="a.zip", lesion_types=["spot"]))) == [ANN]


def test_rounds_and_earlier_boxes_add_up_and_two_corrections_of_one_photo_are_a_problem(clinic):
    clinic.draft(6)
    clinic.write("old.csv", f"image,xmin,ymin,xmax,ymax\n{ED},1,2,30,40\n")
    clinic.write("back/monday.json", label_studio_export(clinic.round(), {ANN: without_first}))
    edits = {ANN: without_first, BO: without_first, CY: list}
    clinic.write("back/friday.json", label_studio_export(clinic.round(), edits))
    sources = ["old.csv", "back"]
    before = clinic.source(boxes=sources).labels_fingerprint
    cvat_export(clinic.round(), {CY: lambda i: i.remove(i[1])}, clinic.folder / "back/task.zip")
    assert clinic.source(boxes=sources).labels_fingerprint != before
    checked = clinic.read(boxes=sources)
    old = ([1, 2, 30, 40], "")
    assert boxes_in(checked) == {ANN: [SECOND], BO: [SECOND], CY: [FIRST], ED: [old]}
    assert checked.raters["rater"].model_labelled == [DI]

    clinic.write("back/sunday.json", label_studio_export(clinic.round(), {BO: lambda d: d[:1]}))
    [problem] = clinic.problems(boxes=sources)
    assert problem.startswith("back/sunday.json, task ")
    assert f"{BO} already has its boxes in back/friday.json" in problem


def test_the_cohorts_types_are_offered_and_a_box_with_no_type_still_counts(clinic):
    types = {"lesion_types": ["papule & co", "nodule"]}
    clinic.draft(6, **types)
    offered = parse(clinic.round() / "label-studio/interface.xml").iter("Label")
    assert [label.get("value") for label in offered] == ["papule & co", "nodule", "lesion"]
    offered = json.loads((clinic.round() / "cvat/labels.json").read_text())
    names = [label["name"] for label in offered]
    assert names == ["papule & co", "nodule", "lesion", "no lesions", "checked"]
    clinic.write("done.json", label_studio_export(clinic.round(), {ANN: without_first}))
    assert boxes_in(clinic.read(boxes="done.json", **types)) == {ANN: [SECOND]}


def test_the_types_that_the_model_and_the_rater_gave_are_counted(clinic):
    types = {"count_types": ["papule & co", "comedone"]}
    clinic.draft(6, **types)
    assert "comedone" in (clinic.round() / "cvat/labels.json").read_text()
    edits = {ANN: lambda image: image[1].set("label", "comedone")}
    cvat_export(clinic.round(), edits, clinic.folder / "done.zip")
    listings = clinic.read(boxes="done.zip", **types).listings
    assert listings[ANN].typed_counts == {"comedone": 1, "papule & co": 1}
    assert not listings[BO].typed_counts


def test_what_cannot_be_trusted_is_named(clinic):
    clinic.draft(6)
    image = {"id": 1, "file_name": f"images/3fa9c1d2__{next(iter(photos_of(clinic.round())))}"}
    clinic.write("coco.json", json.dumps({"images": [image], "annotations": []}))
    assert "does not show which photos are finished" in clinic.problems(boxes="coco.json")[0]

    edits = {ANN: lambda draft: [*draft, NO_LESIONS], BO: without_first}
    clinic.write("done.json", label_studio_export(clinic.round(), edits))
    assert "it has boxes, and `no lesions` too" in clinic.problems(boxes="done.json")[0]
    assert list(boxes_in(clinic.read(boxes="done.json", skip_bad_boxes=True))) == [BO]

    save_photo(clinic.folder / "photos" / BO, noise(99))
    checked = clinic.read(boxes="done.json", skip_bad_boxes=True)
    assert boxes_in(checked) == {}
    assert any("were edited since: draft1-" in text for text in checked.remarks.notices)

    cvat_export(clinic.round(), {}, path := clinic.folder / "back/cut.zip")
    path.write_bytes(path.read_bytes()[:-30])
    assert "back/cut.zip: cannot be unpacked" in clinic.problems(boxes="back")[0]


def test_no_photo_is_picked_twice_nor_one_that_is_boxed_or_only_tested(clinic):
    write_boxes(clinic.results / "boxes/own/raters.parquet", {"r": {ANN: Boxes.of()}}, "r")
    clinic.draft(2)
    assert "No more training photos" in clinic.draft(4).stdout
    first, second = (list(tasks_of(clinic.round(number))) for number in (1, 2))
    assert (len(first), sorted(first + second)) == (2, [BO, CY, DI, ED, FLO])
    with pytest.raises(UserError, match="has boxes, or is in a round"):
        clinic.draft(1)
    with pytest.raises(UserError, match="none is named `global`"):
        clinic.draft(1, "--model", "global")
    shutil.rmtree(clinic.results)
    with pytest.raises(UserError, match="Run the study first"):
        clinic.draft(1)


def test_a_copy_has_its_photos_pixels_and_not_its_name(clinic):
    clinic.draft(6)
    for file, photo in photos_of(clinic.round()).items():
        paths = clinic.round() / "photos" / file, clinic.folder / "photos" / photo
        copy, original = (np.asarray(Image.open(path), float) for path in paths)
        assert np.abs(copy - original).mean() < 6  # of pure noise, which JPEG keeps worst
    for tool in ("cvat", "label-studio"):
        assert not any("left" in path.read_text() for path in (clinic.round() / tool).iterdir())


def test_the_names_of_drafts_that_are_out_with_raters_keep_their_meaning():
    # printf '[[[1, 2, 3, 4], "lesion"]]' | sha256sum
    name = DraftName.within("upload/3/3fa9c1d2-draft1-0123456789ab-fb1a6b18.jpg")
    assert name == ("0123456789ab", box_checksum([((1.004, 2, 2.999, 4), " Lesion")]))
