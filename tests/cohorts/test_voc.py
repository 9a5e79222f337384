import re

import pytest

from acnegrade.cohorts.voc import read_voc
from acnegrade.errors import UserError
from helpers import voc

CLEAN = voc([("pápula", 1, 11, 10, 20), ("nodule", 60, 40, 65, 49)])


def read(tmp_path, content):
    path = tmp_path / "a.xml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [
        (box["lesion_type"], box["x0"], box["y0"], box["x1"], box["y1"])
        for box in read_voc(path, 64, 48)
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        ('<?xml version="1.0" encoding="UTF-16"?>' + CLEAN).encode("utf-16"),
        ('\n<?xml version="1.0"?>' + CLEAN).encode("cp1252"),
        CLEAN.replace(">11<", "> 11.0\n<"),
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:tool">'),
        CLEAN.replace("<width>64", "<width>0"),
    ],
)
def test_corners_count_from_zero_and_are_clipped(tmp_path, content):
    assert read(tmp_path, content) == [("pápula", 0, 10, 10, 20), ("nodule", 59, 39, 64, 48)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[:-9], "not valid XML"),
        ("<svg/>", "not a Pascal VOC file"),
        (voc([], size=(48, 64)), "drawn on an image of 48×64, but the upright photo is 64×48"),
        (voc([("a", 70, 1, 80, 9)]), "object 1: the box has no area"),
        (voc([("a", 9, 1, 2, 9)]), "object 1: the box has no area"),
        (voc([("a", "nan", 1, 2, 9)]), "<bndbox/xmin> should be a number"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(UserError, match=r"a\.xml.*" + re.escape(message)):
        read(tmp_path, content)
