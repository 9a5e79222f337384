import numpy as np

from acnegrade.boxes import Boxes, apportion, assign_types, split_count
from acnegrade.detectors.yolo.dataset import with_guessed_types

THREE = [[0, 0, 9, 9, 1], [20, 0, 29, 9, 1], [40, 0, 49, 9, 1]]


def test_a_count_is_shared_out_by_the_largest_remainders():
    assert apportion(10, [47, 16, 37]).tolist() == [5, 1, 4]
    assert split_count(3, {"a": 0, "b": 0.2}) == {"a": 0, "b": 3}
    assert split_count(0, {"a": 0, "b": 0}) == {"a": 0, "b": 0}
    assert split_count(None, {"a": 1}) == split_count(3, {}) == {}


def test_a_rare_type_gets_its_likeliest_box_though_it_is_never_the_likeliest_type():
    chances = np.array([[0.7, 0.3], [0.6, 0.4], [0.7, 0.3]])
    assert assign_types(Boxes.of(THREE), chances, "ab").lesion_type.tolist() == list("aaa")
    assert assign_types(Boxes.of(THREE), chances, "ab", [2, 1]).lesion_type.tolist() == list("aba")
    assert len(assign_types(Boxes.of(), chances[:0], "ab", [2, 1])) == 0


def test_guesses_keep_the_raters_own_types_and_follow_the_typed_counts():
    drawn, found = Boxes.of(THREE, ["a", None, "spot"]), Boxes.of(THREE, "bba")

    def guessed(found, counts):
        return "".join(with_guessed_types(drawn, found, ("a", "b"), counts).lesion_type)

    assert guessed(found, {}) == "aba"
    assert guessed(found, {"a": 1, "b": 2}) == "abb"
    assert guessed(Boxes.of(), {}) == "aaa"
