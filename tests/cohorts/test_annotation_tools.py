"""What annotation tools really write: their shapes, repeats, names and folders."""

import json
import math

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base

from acnegrade.cohorts.annotations.text_formats import YoloClasses, read_yolo
from clinic import Clinic
from helpers import noise, save_photo, voc

HASH = "0c1f5e7a9b3d4c6e8f0a1b2c3d4e5f60"
LINE = "0 0.5 0.5 0.25 0.25\n"


def clinic_with(folder, photos=("a.png", "b.png"), table=None):
    clinic = Clinic(folder, photos)
    clinic.write("labels.csv", table or "image,grade\n" + "".join(f"{p},Mild\n" for p in photos))
    return clinic


@pytest.fixture
def clinic(tmp_path):
    return clinic_with(tmp_path)


def coco(by_name):
    return json.dumps(
        {
            "images": [{"id": n, "file_name": name} for n, name in enumerate(by_name)],
            "categories": [{"id": 0, "name": "papule"}, {"id": 1, "name": "pustule"}],
            "annotations": [
                {"image_id": n, "category_id": 0, **entry}
                for n, entries in enumerate(by_name.values())
                for entry in entries
            ],
        }
    )


def spots(count):
    return [{"bbox": [5 * n, 1, 4, 4]} for n in range(count)]


def labelme(*shapes):
    keys = "shape_type", "points", "group_id"
    return json.dumps({"shapes": [dict(zip(keys, s, strict=False), label="x") for s in shapes]})


def cvat(shapes):
    return f'<annotations><image name="a.png">{shapes}</image></annotations>'


def task(name, *works):
    return {"data": {"image": name}, "annotations": list(works)}


def work(*values, **facts):
    size = {"original_width": 64, "original_height": 48}
    return {"result": [{"id": key, "value": value, **size} for key, value in values], **facts}


def read(clinic, name, text, **settings):
    clinic.write(name, text)
    return clinic.read(boxes=name.partition("/")[0], **settings)


def corners(checked, photo="a.png"):
    return checked.raters["rater"].by_photo[photo].corners.astype(float).round(3).tolist()


def counts(checked):
    return [row.count for row in checked.listings.values()]


def told(checked, *words):
    return any(all(word in notice for word in words) for notice in checked.remarks.notices)


# Geometry

TURNED_VOC = (
    "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
)
ROBNDBOX = (
    f"<robndbox><cx>20</cx><cy>22</cy><w>20</w><h>4</h><angle>{math.pi / 2}</angle></robndbox>"
)
PERCENT = "image,x,y,width,height,rotation,original_width,original_height\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.json", coco({"a": [{"bbox": [10, 20, 20, 4], "attributes": {"rotation": 90}}]})),
        ("b.json", coco({"a": [{"bbox": [18, 32, 4, -20]}]})),
        ("b.json", coco({"a": [{"bbox": [], "segmentation": [[18, 12, 22, 14], [19, 32]]}]})),
        ("b.csv", "image,x,y,w,h\na,22,32,-4,-20\n"),
        ("b.csv", f"{PERCENT}a,34.375,25,31.25,8.333333,90,64,48\n"),
        ("b.xml", cvat('<box xtl="10" ytl="20" xbr="30" ybr="24" rotation="270"/>')),
        ("b.xml", cvat('<ellipse cx="20" cy="22" rx="10" ry="2" rotation="90"/>')),
        ("b/a.xml", voc([("x", 11, 21, 30, 24)]).replace("</object>", f"{TURNED_VOC}</object>")),
        ("b/a.xml", f"<annotation><object>{ROBNDBOX}</object></annotation>"),
    ],
)
def test_a_turned_or_backward_shape_gives_its_upright_box(clinic, name, text):
    assert corners(read(clinic, name, text)) == [[18, 12, 22, 32]]


def test_a_box_turned_by_any_angle_has_the_size_that_trigonometry_gives(clinic):
    for angle in np.random.default_rng(0).uniform(-360, 360, 8):
        entry = {"bbox": [22, 22, 20, 4], "attributes": {"rotation": angle}}
        cos, sin = abs(np.cos(np.radians(angle))), abs(np.sin(np.radians(angle)))
        x, y = 10 * cos + 2 * sin, 10 * sin + 2 * cos
        [box] = corners(read(clinic, "b.json", coco({"a": [entry]})))
        assert box == pytest.approx([32 - x, 24 - y, 32 + x, 24 + y], abs=1e-3)


def test_a_rotation_in_a_table_of_pixels_is_refused(clinic):
    clinic.write("b.csv", "image,x,y,w,h,rotation\na,1,1,9,9,0\na,20,20,9,9,30\n")
    [problem] = clinic.problems(boxes="b.csv")
    assert "row 3: the box has a rotation" in problem


def test_percentages_are_told_from_pixels(clinic):
    save_photo(clinic.folder / "photos/a.png", noise(0, 300, 400))
    checked = read(clinic, "b.csv", f"{PERCENT}a,50,60,2.5,4,0,400,300\n")
    assert corners(checked) == [[200, 180, 210, 192]]
    assert told(checked, "in percentages")
    checked = read(clinic, "b.csv", f"{PERCENT}a,200,60,10,12,0,400,300\n")
    assert corners(checked) == [[200, 60, 210, 72]]
    assert told(checked, "read in pixels")
    assert told(read(clinic, "b.csv", "image,x,y,w,h\na,50,60,2.5,4\n"), "within 100 pixels")
    region = {"value": {"x": 5, "y": 5, "width": 1, "height": 1}}
    region |= {"original_width": 400, "original_height": 300}
    task = {"data": {"image": "a.png"}, "annotations": [{"result": [region]}]}
    for name, text in {
        "b.json": json.dumps([task]),
        "b.csv": f"{PERCENT}a,5,5,1,1,0,400,300\n",
        "b/a.txt": "0 0.055 0.055 0.01 0.01",
    }.items():
        checked = read(clinic, name, text)
        assert corners(checked) == [pytest.approx([20, 15, 24, 18])]
        assert not told(checked, "within 100 pixels")


def yolo_shapes(rng, x, y, w, h):
    """Each way in which Ultralytics writes a lesion of this centre and size."""
    turns = np.linspace(0, 2 * np.pi, 4 * rng.integers(1, 6), endpoint=False)
    outline = np.column_stack([x + w / 2 * np.cos(turns), y + h / 2 * np.sin(turns)])
    oriented = [x - w / 2, y, x, y - h / 2, x + w / 2, y, x, y + h / 2]
    points = [x, y] + rng.uniform(-0.5, 0.5, (rng.integers(1, 4), 2)) * [w, h]
    tails = [points, *(np.insert(points, 2, seen, axis=1) for seen in (2, 1, rng.random()))]
    return [[x, y, w, h], oriented, outline.flat, *([x, y, w, h, *tail.flat] for tail in tails)]


@pytest.mark.parametrize("tail", [[], [0.87], [7], [0.87, 1], [0.87, 12]])
def test_every_kind_of_yolo_line_gives_the_lesions_box(tmp_path, tail):
    rng, path = np.random.default_rng(0), tmp_path / "a.txt"
    for _ in range(40):
        (x, y), (w, h) = rng.uniform(0.15, 0.85, 2), rng.uniform(0.01, 0.05, 2)
        for values in yolo_shapes(rng, x, y, w, h):
            path.write_text(" ".join(f"{value:g}" for value in [0, *values, *tail]))
            [mark] = read_yolo(path, "a", YoloClasses()).marks
            box = x - w / 2, y - h / 2, x + w / 2, y + h / 2
            assert mark.corners == pytest.approx(box, abs=1e-5), path.read_text()


def test_a_yolo_outline_may_end_on_the_lower_edge(clinic):
    checked = read(clinic, "b/a.txt", "0 0.5 0.75 0.75 0.75 0.75 0.875 0.625 1")
    assert corners(checked) == [[32, 36, 48, 48]]
    assert told(checked, "read as outlines", "kpt_shape")


def test_kpt_shape_settles_what_a_yolo_line_is(clinic):
    clinic.write("b/data.yaml", "names: [papule]\nkpt_shape: [1, 2]\n")
    assert corners(read(clinic, "b/a.txt", "0 0.5 0.5 0.25 0.25 0.9 0.1")) == [[24, 18, 40, 30]]


# Counts

BOX = "rectangle", [[1, 1], [9, 9]]
REGION = {"x": 10, "y": 10, "width": 20, "height": 20}


@pytest.mark.parametrize(
    ("name", "text", "count", "word"),
    [
        ("b/a.xml", voc([("x", 1, 1, 9, 9), ("x", 11, 1, 19, 9)] * 2), 2, "identical"),
        ("b/a.xml", voc([("x", 1, 1, 9, 9), ("x", 3, 1, 11, 9)]), 2, ""),
        ("b/a.txt", f"{LINE}0 0.500001 0.5 0.25 0.25", 1, "identical"),
        ("b.json", coco({"a": [*spots(1), {**spots(1)[0], "category_id": 1}]}), 1, "identical"),
        ("b.json", coco({"a": [{"bbox": [9, 9, 0, 0], "keypoints": [9, 9, 2]}]}), 1, "points"),
        ("b.json", coco({"a": [{"bbox": [9, 9, 30, 30], "iscrowd": 1}]}), 1, "iscrowd"),
        ("b/a.json", labelme(*[("point", [[5 * n, 9]]) for n in range(6)]), 6, "points"),
        ("b/a.json", labelme(BOX, ("point", [[5, 5]]), ("point", [[20, 5]])), 2, "a point within"),
        ("b/a.json", labelme((*BOX, 0), ("rectangle", [[9, 1], [12, 9]], 0)), 1, "group_id"),
        ("b.xml", cvat('<points label="x" points="5,5;15,5;25,5" group_id="1"/>'), 3, "points"),
        (
            "b.json",
            json.dumps([task("a.png", work(("r", REGION), ("r", {**REGION, "labels": ["x"]})))]),
            1,
            "",
        ),
        (
            "b.json",
            json.dumps([task("a.png", work(("r", {"x": 9, "y": 9, "width": 0.3}), ("c", {})))]),
            1,
            "points",
        ),
    ],
)
def test_one_lesion_counts_once_however_it_is_stored(clinic, name, text, count, word):
    checked = read(clinic, name, text)
    assert counts(checked) == [count, None]
    assert told(checked, word)


def test_a_point_becomes_a_square_and_a_group_its_enclosing_box(clinic):
    text = labelme((*BOX, 3), ("point", [[30, 20]]), ("rectangle", [[9, 4], [12, 11]], 3))
    assert corners(read(clinic, "b/a.json", text)) == [[1, 1, 12, 11], [29.2, 19.2, 30.8, 20.8]]


def test_a_photo_whose_marks_were_all_left_out_has_no_count(clinic):
    checked = read(clinic, "b/a.xml", voc([("x", 5, 5, 5, 5)]), skip_bad_boxes=True)
    assert counts(checked) == [None, None]
    assert "may be a point" in checked.remarks.left_out[0]


def test_a_count_that_contradicts_the_grade_or_the_boxes_is_named(clinic):
    clinic.write("labels.csv", "image,grade,count\na,Mild,\nb,Mild,3\n")
    checked = read(clinic, "b.json", coco({"a": spots(6), "b": spots(2)}))
    assert told(checked, "another grade", ": a.png (Mild, count 6).")
    assert told(checked, ": b.png (3, with 2 drawn).")
    assert read(clinic, "b.json", coco({"a": spots(5), "b": spots(3)})).remarks.notices == []


def test_only_finished_tasks_of_label_studio_are_annotated(clinic):
    done, skipped = work(("r", REGION)), work(was_cancelled=True)
    tasks = [task("a.png", done, skipped), {**task("b.png", skipped), "predictions": [done]}]
    assert counts(read(clinic, "b.json", json.dumps(tasks))) == [1, None]
    clinic.write("b.json", json.dumps([task("a.png", done, done)]))
    assert "annotated 2 times" in clinic.problems(boxes="b.json")[0]


def test_a_class_beyond_the_list_is_a_problem_that_cannot_be_skipped(clinic):
    clinic.write("b/classes.txt", "pustule\n")
    clinic.write("b/a.txt", f"{LINE}1 0.2 0.2 0.1 0.1\n")
    [problem] = clinic.problems(boxes="b", lesion_types=["pustule"], skip_bad_boxes=True)
    assert problem.startswith("b/a.txt, line 2: uses the class 1, but b/classes.txt names only")
    clinic.write("b.json", coco({"a": [{"bbox": [1, 1, 4, 4], "category_id": 2}]}))
    assert "the category 2, which is not listed" in clinic.problems(boxes="b.json")[0]


def test_a_repeated_key_hides_no_boxes(clinic):
    once = coco({"a.png": spots(2), "b.png": spots(1)}).removesuffix("}")
    same = json.dumps(json.loads(once + "}")["annotations"])
    assert counts(read(clinic, "b.json", f'{once}, "annotations": {same}}}')) == [2, 1]
    clinic.write("b.json", once + ', "annotations": []}')
    [problem] = clinic.problems(boxes="b.json")
    assert problem.startswith("b.json: not valid JSON (`annotations` is given twice")


def test_types_that_do_not_count_are_named(clinic):
    kinds = ["pa\u0301pula", "pápula.", ""]
    text = voc([(kind, 9 * n + 1, 1, 9 * n + 4, 4) for n, kind in enumerate(kinds)])
    checked = read(clinic, "b/a.xml", text, lesion_types=["pápula"])
    assert checked.raters["rater"].written_types == {"pápula", "pápula.", ""}
    assert told(checked, "do not count: (no type), pápula..")


# Classes


def with_classes(*names):
    return voc([(name, 6 * n + 1, 1, 6 * n + 4, 4) for n, name in enumerate(names)])


@pytest.mark.parametrize(
    "name",
    [
        *("mole", "Moles", "nevus", "naevi", "Nävus", "freckles", "scar", "Acne_Scar", "acneScars"),
        *("atrophic scarring", "PIH", "post-inflammatory hyperpigmentation", "pigmented lesion"),
        *("dark spot", "face", "left_cheek", "Forehead", "ROI-2", "non-acne", "cicatriz", "痘印"),
    ],
)
def test_a_class_that_is_no_acne_counts_only_when_asked_for(clinic, name):
    checked = read(clinic, "b/a.xml", with_classes("papule", name, name))
    assert counts(checked) == [1, None]
    assert told(checked, f"do not count: {name}.")
    assert counts(clinic.read(boxes="b", lesion_types=["papule", name]))[0] == 3
    assert counts(clinic.read(boxes="b", count_types={"x": "papule", "y": name}))[0] == 3
    assert counts(clinic.read(boxes="b", count_types=["papule", "comedone"]))[0] == 1
    assert counts(clinic.read(boxes="b", rename_types={name: "papule"}))[0] == 3


@pytest.mark.parametrize(
    "names",
    [
        ["fore"],
        ["0", "1", "papule", ""],
        ["xyz"],
        ["type A", "type B"],
        ["nodules and cysts", "papules", "pustules", "whitehead and blackhead"],
        ["open_comedo", "non-inflammatory", "cheek papule", "skin lesion", "Pústula", "粉刺"],
    ],
)
def test_lesions_count_under_any_usual_name_and_so_do_classes_that_are_all_unknown(clinic, names):
    assert counts(read(clinic, "b/a.xml", with_classes(*names)))[0] == len(names)


def test_an_unknown_class_beside_known_lesions_needs_a_choice(clinic):
    clinic.write("b/a.xml", with_classes("papule", "other", "mole"))
    [problem] = clinic.problems(boxes="b")
    assert "may be lesions or not: other. List all that count in" in problem
    assert counts(clinic.read(boxes="b", lesion_types=["papule", "other"]))[0] == 2
    assert counts(clinic.read(boxes="b", rename_types={"other": None}))[0] == 1


def test_each_folder_of_yolo_files_goes_by_its_own_list_of_classes(clinic):
    clinic.write("b/one/classes.txt", "papule\nmole\n")
    clinic.write("b/one/a.txt", LINE)
    clinic.write("b/two/b.txt", LINE)
    assert clinic.problems(boxes="b")[0].startswith("b/two: nothing names its classes")
    assert counts(read(clinic, "b/two/classes.txt", "mole\npapule\n")) == [1, 0]
    clinic.write("b/two/data.yaml", "names: [papule, mole]\n")
    assert "the class 0 `mole`, but data.yaml beside it" in clinic.problems(boxes="b")[0]


# Files that disagree, and tasks that are not one photo

LEFT, RIGHT = "/data/upload/1/a.png", "/data/upload/1/b.png"
CORNERS = "xmin,ymin,xmax,ymax"


def shown(data, *regions):
    """Make an export of one task, with a box for each region's further keys."""
    values = [(f"r{n}", REGION | {"x": 25 * n}) for n in range(len(regions))]
    results = [base | more for base, more in zip(work(*values)["result"], regions, strict=True)]
    return json.dumps([{"data": data, "annotations": [{"result": results}]}])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (shown({"images": [LEFT, RIGHT]}, *({"item_index": n} for n in (1, 0, 1))), [1, 2]),
        (shown({"image": [LEFT, RIGHT]}, {"item_index": 1}), [0, 1]),
        (
            shown({"image": LEFT, "r": RIGHT}, *({"to_name": k} for k in ("r", "image", "r"))),
            [1, 2],
        ),
        (shown({"image": LEFT, "after": RIGHT}, {"to_name": "after"}), [None, 1]),
        (shown({"name": "IMG_7.jpg", "url": RIGHT}, {"to_name": "img"}), [None, 1]),
        (shown({"name": "b.png", "url": "/files/77.jpg"}, {"to_name": "img"}), [None, 1]),
        (shown({"image": LEFT}, {"id": "same"}, {"id": "same"}), [2, None]),
    ],
)
def test_each_region_of_label_studio_goes_to_its_own_image(clinic, text, expected):
    assert counts(read(clinic, "b.json", text)) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.json", shown({"one": LEFT, "two": RIGHT}, {"to_name": "img"}), "several images"),
        ("b.json", shown({"image": LEFT}, {"to_name": "x"}, {"to_name": "y"}), "several images"),
        ("b.json", shown({"image": LEFT}, {"item_index": 1}), "several images"),
        ("b.json", shown({"image": LEFT}, {"original_width": 32}, {}), "of 32×48 and 64×48"),
        ("b.json", shown({"image": LEFT}, {"value": {"sequence": []}}), "a track in a video"),
        ("b.json", coco({"a": spots(1)})[:-1] + ', "Annotations": []}', "in any letter case"),
        ("b.json", coco({"a": spots(1)}).replace('"id": 1', '"id": 0'), "both `papule` and `pus"),
        ("b.json", coco({"a": [s | {"annotator": s["bbox"][0]} for s in spots(2)]}), "one rater's"),
        ("b.json", coco({"a": [spots(1)[0] | {"attributes": {"keyframe": False}}]}), "as a track"),
        ("b/a.json", labelme(BOX)[:-1] + ', "imagePath": "../b.png"}', "was drawn on b.png"),
        ("b.csv", f"image,rater,{CORNERS}\na,ann,1,1,9,9\na,bo,2,2,9,9", "rater bo: a.png already"),
        ("b.csv", f"image,tile,{CORNERS}\na,1,1,1,9,9\na,2,2,2,9,9", "tile 2: a.png already"),
        ("b.csv", f"image,width,height,{CORNERS}\na,64,48,1,1,9,9\na,32,24,2,2,9,9", "and 32×24"),
    ],
)
def test_boxes_that_are_not_one_raters_on_one_photo_are_refused(clinic, name, text, cause):
    clinic.write(name, text)
    [problem] = clinic.problems(boxes=name.partition("/")[0], rescale_boxes=True)
    assert problem.startswith(name)
    assert cause in problem


def test_one_name_in_several_subsets_goes_to_the_photo_in_that_folder(tmp_path):
    clinic = clinic_with(tmp_path, ["train/a.png", "val/a.png"])
    box = '<box xtl="1" ytl="1" xbr="9" ybr="9"/>'
    images = f'<image name="a.png" subset="val">{box}</image><image name="a.png" subset="Train"/>'
    assert counts(read(clinic, "b.xml", f"<annotations>{images}</annotations>")) == [0, 1]
    table = f"image,subset,{CORNERS}\na.png,val,1,1,9,9\na.png,train,,,,"
    assert counts(read(clinic, "b.csv", table)) == [0, 1]
    clinic.write("b/val/boxes.json", coco({"a.png": spots(1)}))
    assert counts(read(clinic, "b/train/boxes.json", coco({"a.png": spots(2)}))) == [2, 1]
    clinic.write("b.xml", f"<annotations>{images.replace('val', 'other')}</annotations>")
    assert "could be train/a.png, val/a.png" in clinic.problems(boxes="b.xml")[0]


def test_predictions_that_were_made_annotations_in_bulk_are_model_labelled(clinic):
    copied = work(("r", REGION), parent_prediction=4, lead_time=None)
    tasks = [task("a.png", copied), task("b.png", copied, work(lead_time=3.5))]
    checked = read(clinic, "b.json", json.dumps(tasks))
    assert counts(checked) == [None, 0]
    assert checked.raters["rater"].model_labelled == ["a.png"]


# Photos that EXIF turns


@pytest.fixture
def turned(tmp_path):
    """Photos that are stored 64×48, and named after their orientation."""
    clinic = clinic_with(tmp_path, [f"o{n}.jpg" for n in (1, 2, 3, 6)])
    for orientation in (1, 2, 3, 6):
        exif = Image.Exif()
        exif[Base.Orientation] = orientation
        save_photo(tmp_path / f"photos/o{orientation}.jpg", noise(orientation), exif=exif)
        clinic.write(f"voc/o{orientation}.xml", with_classes("x"))
        clinic.write(f"yolo/o{orientation}.txt", LINE)
    return clinic


def test_turned_photos_are_named_unless_their_files_show_that_they_were_upright(turned):
    assert told(turned.read(boxes="yolo"), "ignored EXIF: o2.jpg, o3.jpg, o6.jpg.")
    checked = read(turned, "voc/o6.xml", voc([("x", 1, 1, 4, 4)], size=(48, 64)))
    assert told(checked, "ignored EXIF: o2.jpg, o3.jpg.")
    assert not told(read(turned, "b.json", shown({"image": "o3.jpg"}, {})), "EXIF")


@pytest.mark.parametrize(("size", "x"), [((64, 48), 1), ((128, 96), 1), ((0, 0), 55)])
def test_a_tool_that_is_seen_to_ignore_exif_is_trusted_with_no_turned_photo(turned, size, x):
    turned.write("voc/o6.xml", voc([("x", x, 1, x + 4, 4)], size))
    problems = turned.problems(boxes="voc", rescale_boxes=True)
    assert [problem.partition(":")[0] for problem in problems] == [f"voc/o{n}.xml" for n in "236"]
    assert all("since voc/o6.xml fits a photo only on its side" in text for text in problems)
    checked = turned.read(boxes="voc", rescale_boxes=True, skip_bad_boxes=True)
    assert counts(checked) == [1, None, None, None]


@pytest.mark.parametrize(("width", "height", "refused"), [(64, 48, 3), (48, 64, 0)])
def test_many_round_lesions_show_on_which_pixels_yolo_boxes_lie(turned, width, height, refused):
    rng = np.random.default_rng(0)
    boxes = np.hstack(
        [rng.uniform(0.1, 0.9, (60, 2)), rng.uniform(3, 5, (60, 2)) / [width, height]]
    )
    turned.write("yolo/o6.txt", "".join(f"0 {x} {y} {w} {h}\n" for x, y, w, h in boxes))
    assert len(turned.problems(boxes="yolo")) == refused


# Names


@pytest.mark.parametrize(
    ("photo", "written"),
    [
        ("a.png", "images/3fa9c1d2-a.png"),
        ("a.png", "images/77b0e4aa__3fa9c1d2-a.png"),
        ("00000012-a.png", "3fa9c1d2-00000012-a.png"),
        ("p1/a.png", "..\\..\\media\\upload\\4\\a.png"),
        ("p1/a.png", "images\\1/a.png"),
        ("1/a.png", "/data/upload/2/3fa9c1d2-a.png"),
        ("p1/a b.png", "/data/local-files/?d=study/p1/a%20b.png"),
        ("a.png", "s3://bucket/a.png?signature=a/b"),
        ("IMG (1).png", "3fa9c1d2-IMG_1.png"),
        ("a(1).png", "3fa9c1d2-a1.png"),
        ("a.png", f"a_png.rf.{HASH}.jpg"),
        ("IMG (1).v2.png", f"IMG-1-v2_png.rf.{HASH}.jpg"),
        ("a.png", f"3fa9c1d2-a_png.rf.{HASH}.jpg"),
        (f"Mild/a_png.rf.{HASH}.jpg", f"train/a_png.rf.{HASH}.jpg"),
    ],
)
def test_a_name_that_a_tool_changed_is_matched_with_a_notice(tmp_path, photo, written):
    checked = read(clinic_with(tmp_path, [photo, "2/z.png"]), "b.json", coco({written: spots(1)}))
    assert counts(checked) == [1, None]
    assert told(checked, "changed by a tool", photo)


@pytest.mark.parametrize(
    ("photos", "written"),
    [
        (["p1/left.png", "p2/left.png"], "3fa9c1d2-left.png"),
        (["p1/left.png", "p2/right.png"], "p2/left.png"),
        (["left.png"], "20240131-left.png"),
        (["s1_11.png"], "s11_1.png"),
        ([f"a_png.rf.{HASH}.jpg"], f"a_png.rf.{HASH[::-1]}.jpg"),
    ],
)
def test_a_doubtful_name_is_not_matched_and_the_message_says_what_was_tried(
    tmp_path, photos, written
):
    clinic = clinic_with(tmp_path, photos)
    clinic.write("b.json", coco({written: spots(1)}))
    [problem] = clinic.problems(boxes="b.json")
    assert f"match no image: {written}. Each was also tried without" in problem
    assert "COCO" not in problem


def test_a_guess_yields_to_an_exact_name_and_augmented_copies_are_refused(clinic):
    assert counts(read(clinic, "b.json", coco({"3fa9c1d2-a": spots(1), "a": spots(2)})))[0] == 2
    clinic.write("b.json", coco({f"a_png.rf.{end}.jpg": spots(1) for end in (HASH, HASH[::-1])}))
    assert "without augmented copies" in clinic.problems(boxes="b.json")[0]


def test_an_upload_of_a_photo_that_has_other_boxes_is_refused(clinic):
    clinic.write("b/old.json", coco({"a.png": spots(2)}))
    clinic.write("b/new.json", shown({"image": "/data/upload/1/3fa9c1d2-a.png"}, {}))
    assert "a.png already has its boxes in b/old.json" in clinic.problems(boxes="b")[0]


def test_a_renamed_voc_file_is_matched_by_the_name_that_it_states(clinic):
    text = voc([("x", 1, 1, 9, 9)]).replace("<size>", "<filename>b.png</filename><size>")
    assert counts(read(clinic, "b/task-7.xml", text)) == [None, 1]


# Folders


@pytest.mark.parametrize("layout", ["{split}/{kind}", "{kind}/{split}"])
def test_an_ultralytics_export_is_read_and_says_what_a_missing_file_means(tmp_path, layout):
    images, labels = (
        [layout.format(split=split, kind=kind) for split in ("train", "val")]
        for kind in ("images", "labels")
    )
    clinic = clinic_with(tmp_path, [f"{folder}/1.png" for folder in images])
    clinic.write("photos/data.yaml", "names: {0: papule}\n")
    checked = read(clinic, f"photos/{labels[0]}/1.txt", LINE)
    assert counts(checked) == [1, None]
    assert checked.raters["rater"].written_types == {"papule"}
    [notice] = checked.remarks.notices
    assert f"count as not annotated: {images[1]}/1.png." in notice
    checked = clinic.read(boxes="photos", no_boxes_means="no_lesions")
    assert counts(checked) == [1, 0]
    assert told(checked, f"count as having no lesions: {images[1]}/1.png.")


def test_the_photos_of_a_roboflow_export_are_found_under_their_first_names(tmp_path):
    stem = f"a_png.rf.{HASH}"
    clinic = clinic_with(tmp_path, [f"train/images/{stem}.jpg"], "image,grade\na.png,Mild\n")
    assert counts(read(clinic, f"photos/train/labels/{stem}.txt", LINE)) == [1]
    clinic.write("photos/data.yaml", "names: {1: papule}\n")
    assert "uses the class 0" in clinic.problems(boxes="photos")[0]
    clinic.write("photos/data.yaml", "names:\n  0: papule\n  0: mole\n")
    assert "lines 2 and 3: the key `0` is given twice" in clinic.problems(boxes="photos")[0]


def test_every_file_in_a_folder_of_boxes_is_read_or_named(clinic):
    others = {"b.csv": "x", "b.png": "x", "via.json": "{}", "z.xml": "<html/>", "train.txt": "a"}
    for name, text in others.items():
        clinic.write(f"b/{name}", text)
    checked = read(clinic, "b/a.txt", LINE)
    assert told(checked, "only .json, .txt, .xml files", "b.csv, b.png")
    assert told(checked, "neither COCO", "via.json")
    assert told(checked, "z.xml: neither Pascal VOC")
    assert told(checked, "match no image: train.")


@pytest.mark.parametrize(
    ("name", "text", "remedy"),
    [
        ("b.xml", "<annotations><track/></annotations>", "CVAT for images"),
        ("b.json", '{"a.png12": {"filename": "a.png", "regions": []}}', "export COCO"),
        ("data.yaml", "names: [x]", "Name the folder"),
    ],
)
def test_an_export_that_is_not_read_is_told_its_remedy(clinic, name, text, remedy):
    clinic.write(name, text)
    [problem] = clinic.problems(boxes=name)
    assert remedy in problem


def test_a_change_to_class_names_far_above_the_labels_changes_the_fingerprint(clinic):
    clinic.write("b/labels/train/p1/a.txt", LINE)
    seen = {clinic.source(boxes="b").labels_fingerprint}
    for names in ("[papule]", "[pustule]"):
        clinic.write("b/data.yml", f"names: {names}\n")
        seen.add(clinic.source(boxes="b").labels_fingerprint)
    assert len(seen) == 3
