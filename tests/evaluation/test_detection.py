from acnegrade.boxes import Boxes
from acnegrade.evaluation.detection import peaks_on_lesions, pool_peaks, score_detector
from acnegrade.store.records import read_record
from acnegrade.store.tables import write_boxes, write_table

LESIONS = Boxes.of([[0, 0, 20, 20, 1], [40, 0, 60, 20, 1], [80, 0, 100, 20, 1]])


def dots(*places):
    """Boxes that are far too small, the most confident first."""
    return Boxes.of([[x - 1, 9, x + 1, 11, 0.9 - n / 10] for n, x in enumerate(places)])


def test_a_lesion_is_found_once_however_many_peaks_it_holds():
    peaks = peaks_on_lesions([(dots(30, 5, 15, 50), LESIONS), (dots(), LESIONS)])
    assert peaks == {"photos": 2, "top_hits": 0, "all": 4, "hits": 3, "lesions": 6, "found": 2}


def test_one_peak_finds_one_of_two_lesions_that_overlap():
    overlapping = Boxes.of([[0, 0, 20, 20, 1], [5, 0, 25, 20, 1]])
    found = [peaks_on_lesions([(peaks, overlapping)])["found"] for peaks in (dots(9), dots(9, 2))]
    assert found == [1, 2]


def test_a_detector_is_scored_without_the_leaked_photos(tmp_path):
    sides = {"new": "test", "leaked": "test", "tuned": "validation"}
    rows = [
        {"photo": photo, "grade": 0, "fold": 0, "split": split, "leaked": photo == "leaked"}
        for photo, split in sides.items()
    ]
    write_table(tmp_path / "labels", "labels", rows)
    write_table(tmp_path / "splits", "splits", rows)
    write_boxes(tmp_path / "boxes", {"rater": dict.fromkeys(sides, LESIONS)}, "rater")
    found = {"new": dots(10, 50), "leaked": LESIONS, "tuned": LESIONS}
    write_boxes(tmp_path / "detections", {"map": found}, "map")
    files = [tmp_path / name for name in ("labels", "splits", "boxes", "detections", "map/0.json")]
    score_detector(0, 1, 0.0, *files)

    scores = read_record(files[-1], "detector_scores")
    assert (scores["test_ap50"], scores["with_leaked_ap50"]) == (0, 0.5)
    assert scores["count_errors"] == [{"photos": 1, "summed": -1, "absolute": 1}]
    peaks = pool_peaks([files[-1]] * 2)["map"]
    assert (peaks["hits"], peaks["found"], peaks["lesions"]) == (4, 4, 6)
