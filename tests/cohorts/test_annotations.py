import json

import numpy as np
import pytest

from clinic import Clinic, damaged
from helpers import noise, save_photo, voc

TABLE = "image,grade\na,Mild\nb,Mild\nc,Mild\n"
WIDTH, HEIGHT = 64, 48
TYPES = ["papule", "pápula", "cyst"]


def as_voc(boxes, zoom):
    return {
        f"boxes/{name}.xml": voc(
            [
                (kind, zoom * x + 1, zoom * y + 1, zoom * (x + s), zoom * (y + s))
                for kind, x, y, s in found
            ],
            (zoom * WIDTH, zoom * HEIGHT),
        )
        for name, found in boxes.items()
    }


def as_yolo(boxes, _):
    files = {
        f"boxes/{name}.txt": "".join(
            f"{TYPES.index(kind)} {(x + s / 2) / WIDTH} {(y + s / 2) / HEIGHT} "
            f"{s / WIDTH} {s / HEIGHT}\n"
            for kind, x, y, s in found
        )
        for name, found in boxes.items()
    }
    return files | {"boxes/classes.txt": "\n".join(TYPES)}


def as_coco(
    boxes,
    zoom,
    shape=lambda kind, x, y, s: {"bbox": [x, y, s, s], "category_id": TYPES.index(kind)},
):
    size = {"width": zoom * WIDTH, "height": zoom * HEIGHT}
    content = {
        "images": [
            {"id": n, "file_name": f"set\\{name}.jpg", **size} for n, name in enumerate(boxes)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(TYPES)],
        "annotations": [
            {"image_id": number, **shape(kind, *(zoom * value for value in place))}
            for number, found in enumerate(boxes.values())
            for kind, *place in found
        ],
    }
    return {"boxes/all.json": json.dumps(content, ensure_ascii=False)}


def as_circles(boxes, zoom):
    def circle(kind, x, y, side):
        return {"coordinates": [x + side / 2, y + side / 2], "radius": side / 2, "class_name": kind}

    return as_coco(boxes, zoom, circle)


def as_labelme(boxes, zoom):
    def shape(number, kind, x, y, s):
        form, points = [
            ("rectangle", [(x + s, y), (x, y + s)]),
            ("circle", [(x + s / 2, y + s / 2), (x, y + s / 2)]),
            ("polygon", [(x, y + 1), (x + s, y), (x + 1, y + s)]),
        ][number % 3]
        return {"label": kind, "shape_type": form, "points": (zoom * np.array(points)).tolist()}

    size = {"imageWidth": zoom * WIDTH, "imageHeight": zoom * HEIGHT}
    return {
        f"boxes/{name}.json": json.dumps(
            {"shapes": [shape(n, *box) for n, box in enumerate(found)], **size}
        )
        for name, found in boxes.items()
    }


def as_table(boxes, zoom):
    lines = ["Boxes", "", "Filename; Width; Height; Class; XMin; YMin; XMax; YMax"]
    for name, found in boxes.items():
        cells = [
            [kind, *(f"{zoom * v},0" for v in (x, y, x + s, y + s))] for kind, x, y, s in found
        ]
        lines += [
            f"{name}.png;{zoom * WIDTH};{zoom * HEIGHT};" + ";".join(row) for row in cells or [[]]
        ]
    return {"boxes.csv": "\r\n".join(lines)}


def as_cvat(boxes, zoom):
    def shape(number, kind, x, y, s):
        r = s / 2
        return [
            f'<box label="{kind}" xtl="{x}" ytl="{y}" xbr="{x + s}" ybr="{y + s}" rotation="90"/>',
            f'<ellipse label="{kind}" cx="{x + r}" cy="{y + r}" rx="{r}" ry="{r}"/>',
            f'<polygon label="{kind}" points="{x},{y + 1};{x + s},{y};{x + 1},{y + s}"/>',
            f'<mask label="{kind}" rle="0, 4" left="{x}" top="{y}" width="{s}" height="{s}"/>',
        ][number % 4]

    images = "".join(
        f'<image name="{name}.png" width="{zoom * WIDTH}" height="{zoom * HEIGHT}"><tag label="x"/>'
        + "".join(shape(n, kind, *(zoom * v for v in at)) for n, (kind, *at) in enumerate(found))
        + "</image>"
        for name, found in boxes.items()
    )
    return {"boxes.xml": f"<annotations><version>1.1</version>{images}</annotations>"}


def in_percent(x, y):
    return [100 * x / WIDTH, 100 * y / HEIGHT]


def as_label_studio(boxes, zoom):
    size = {"original_width": zoom * WIDTH, "original_height": zoom * HEIGHT}

    def result(number, kind, x, y, s):
        keys, values = [
            (("x", "y", "width", "height"), [*in_percent(x, y), *in_percent(s, s)]),
            (
                ("x", "y", "width", "height", "rotation"),
                [*in_percent(x + s, y), *in_percent(s, s), 90],
            ),
            (
                ("x", "y", "radiusX", "radiusY"),
                [*in_percent(x + s / 2, y + s / 2), *in_percent(s / 2, s / 2)],
            ),
            (("points",), [[in_percent(x, y), in_percent(x + s, y), in_percent(x, y + s)]]),
        ][number % 4]
        value = {"labels": [kind], **dict(zip(keys, values, strict=True))}
        return {"id": f"r{number}", "value": value, **size}

    tasks = [
        {
            "data": {"image": f"/data/upload/3/3fa9c1d2-{name}.png"},
            "annotations": [{"result": [result(n, *box) for n, box in enumerate(found)]}],
        }
        for name, found in boxes.items()
    ]
    return {"boxes.json": json.dumps(tasks, ensure_ascii=False)}


def as_percent_table(boxes, zoom):
    lines = ["image,original_width,original_height,rectanglelabels,x,y,width,height"]
    for name, found in boxes.items():
        rows = [[kind, *in_percent(x, y), *in_percent(s, s)] for kind, x, y, s in found]
        start = [name, zoom * WIDTH, zoom * HEIGHT]
        lines += [",".join(map(str, start + row)) for row in rows or [[]]]
    return {"boxes.csv": "\n".join(lines)}


FORMATS = [
    *(as_voc, as_yolo, as_coco, as_circles, as_labelme, as_table),
    *(as_cvat, as_label_studio, as_percent_table),
]


def some_boxes(rng):
    def box():
        return TYPES[rng.integers(3)], *rng.integers([0, 0, 2], [50, 34, 14]).tolist()

    return {"a": [box() for _ in range(rng.integers(3, 8))], "b": []}


@pytest.fixture
def clinic(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.write("labels.csv", TABLE)
    return clinic


def written(clinic, files, encoding="utf-8"):
    for name, text in files.items():
        clinic.write(name, text.encode(encoding))
    return next(iter(files)).partition("/")[0]


def found_in(checked, rater="rater"):
    return {
        photo[0]: [
            (lesion_type, *(round(corner, 6) for corner in corners))
            for lesion_type, corners in zip(boxes.lesion_type, boxes.corners.tolist(), strict=True)
        ]
        for photo, boxes in checked.raters[rater].by_photo.items()
    }


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_round_trips_in_any_encoding_and_at_any_scale(clinic, form):
    rng = np.random.default_rng(0)
    for number in range(12):
        boxes, zoom = some_boxes(rng), 1 + number % 3
        encoding = ["utf-8", "utf-8-sig", "utf-16", "cp1252"][number % 4]
        source = written(clinic, form(boxes, zoom), encoding)
        checked = clinic.read(boxes=source, rescale_boxes=zoom > 1)
        assert found_in(checked) == {
            name: [(kind, x, y, x + s, y + s) for kind, x, y, s in found]
            for name, found in boxes.items()
        }
        # No lesions and not annotated are different facts.
        assert [row.count for row in checked.listings.values()] == [len(boxes["a"]), 0, None]


@pytest.mark.parametrize("form", FORMATS)
def test_a_contradicted_empty_entry_casts_doubt_on_all_that_nothing_vouches_for(tmp_path, form):
    clinic = Clinic(tmp_path, [f"{name}.png" for name in "abcd"])
    source = written(clinic, form({"a": [("papule", 1, 1, 4)], "b": [], "c": [], "d": []}, 1))
    table = "image,grade,count\na,Mild,\nb,Very severe,\nc,Mild,\nd,Mild,0"
    checked = clinic.read(table, boxes=source)
    assert list(found_in(checked)) == ["a", "d"]
    assert [row.count for row in checked.listings.values()] == [1, None, None, 0]
    severe, mild = checked.remarks.left_out
    assert "b.png has no lesion boxed, but it was graded Very severe" in severe
    assert "c.png has no lesion boxed, in an export that seems to list unfinished" in mild


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_file_gives_our_own_error(clinic, form):
    rng, refused = np.random.default_rng(1), 0
    files = form(some_boxes(rng), 1)
    source, (name, text) = written(clinic, files), next(iter(files.items()))
    for _ in range(80):
        clinic.write(name, damaged(text.encode(), rng))
        problems = clinic.problems(boxes=source)
        assert all(problem.startswith(source) for problem in problems)
        refused += bool(problems)
    assert refused > 25


@pytest.mark.parametrize("form", [form for form in FORMATS if form is not as_yolo])
def test_another_stated_size_is_reported(clinic, form):
    source = written(clinic, form({"a": [("cyst", 1, 1, 4)]}, 2))
    [problem] = clinic.problems(boxes=source)
    assert "drawn on an image of 128×96, not 64×48" in problem


def test_a_small_box_survives_being_scaled_to_under_a_pixel(clinic):
    clinic.write("boxes/a.xml", voc([("spot", 1, 1, 4, 4)], size=(8 * WIDTH, 8 * HEIGHT)))
    assert found_in(clinic.read(boxes="boxes", rescale_boxes=True)) == {
        "a": [("spot", 0, 0, 0.5, 0.5)]
    }


def test_boxes_of_a_photo_on_its_side_are_never_rescaled(clinic):
    clinic.write("boxes/a.xml", voc([], size=(HEIGHT, WIDTH)))
    assert "on its side" in clinic.problems(boxes="boxes", rescale_boxes=True)[0]


def test_every_bad_box_is_reported_or_left_out_and_others_are_clipped(clinic):
    boxes = [(60, 40, 65, 49), (70, 1, 80, 9), (9, 1, 2, 9), (5, 5, 5, 9), ("nan", 1, 2, 9)]
    clinic.write("boxes/a.xml", voc([("spot", *box) for box in boxes]))
    assert sorted(problem.partition(". Mend")[0] for problem in clinic.problems(boxes="boxes")) == [
        "boxes/a.xml, object 2: the box lies outside the image",
        "boxes/a.xml, object 3: the box's corners are swapped, so its width or height is negative",
        "boxes/a.xml, object 4: the box has no area",
        "boxes/a.xml, object 5: <bndbox/xmin> should be a number, but is `nan`",
    ]
    checked = clinic.read(boxes="boxes", skip_bad_boxes=True)
    assert found_in(checked) == {"a": [("spot", 59, 39, 64, 48)]}
    assert len(checked.remarks.left_out) == 4


def test_a_table_of_boxes_tells_all_its_problems(clinic):
    clinic.write("b.csv", "image,x,y,w,h\n,1,1,2,2\na,0.5,0.5,0.1,0.1\na,60,40,900,900\n")
    causes = [
        "row 2: `image` is empty",
        "row 3: the box is under a pixel",
        "row 4: the box lies out",
    ]
    assert all(map(str.__contains__, clinic.problems(boxes="b.csv"), causes))
    assert len(clinic.problems(boxes="b.csv")) == 3


def test_classes_are_renamed_or_left_out(clinic):
    written(clinic, as_voc({"a": [(kind.upper(), 9 * n, 1, 4) for n, kind in enumerate(TYPES)]}, 1))

    def types(**settings):
        return [box[0] for box in found_in(clinic.read(boxes="boxes", **settings))["a"]]

    assert (
        types(rename_types={"pápula": "papule", "cyst": None})
        == types(rename_types={"pápula": "papule", "cyst": "None"})
        == ["PAPULE", "papule"]
    )
    assert types(rename_types={"pápula": "papule"}, lesion_types=["papule"]) == ["papule"] * 2
    assert "No box has the type papul," in clinic.problems(boxes="boxes", lesion_types=["papul"])[0]


def test_each_rater_has_boxes_of_their_own_and_the_reference_gives_the_count(clinic):
    written(clinic, as_voc({"a": [("cyst", 1, 1, 4)]}, 1))
    clinic.write("second.csv", "image,x,y,width,height\na,1,2,3,4\na,5,6,7,8\n")
    raters = {"first": {"boxes": "boxes"}, "second": {"boxes": "second.csv"}}
    assert clinic.read(raters=raters).listings["a.png"].count == 1
    checked = clinic.read(raters=raters, reference_boxes="second")
    assert checked.listings["a.png"].count == 2
    assert found_in(checked, "second") == {"a": [("", 1, 2, 4, 6), ("", 5, 6, 12, 14)]}


def test_two_formats_in_one_folder_need_a_choice(clinic):
    for form in (as_voc, as_yolo):
        written(clinic, form({"a": [("cyst", 1, 1, 4)]}, 1))
    assert "a.png already has its boxes in" in clinic.problems(boxes="boxes")[0]
    assert found_in(clinic.read(boxes="boxes", box_suffix="txt")) == {"a": [("cyst", 1, 1, 5, 5)]}


def test_boxes_on_a_crop_are_checked_against_the_crop(clinic):
    save_photo(clinic.folder / "crops/a.jpg", noise(0, 20, 30))
    clinic.write("boxes/a.xml", voc([("spot", 1, 1, 99, 99)], size=(30, 20)))
    checked = clinic.read(raters={"x": {"boxes": "boxes", "crops": "crops"}})
    assert found_in(checked, "x") == {"a": [("spot", 0, 0, 30, 20)]}
    assert checked.raters["x"].crops["a.png"].photo == "a.jpg"
