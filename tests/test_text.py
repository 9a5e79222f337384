import numpy as np
import pytest

from acnegrade.errors import UserError
from acnegrade.text import read_text, whole_number

WESTERN = ["é", "née Müller", "Søren", "Ibáñez", "Größe", "João", "Åsa", "5 €"]
OTHERS = ["Łódź", "лицо", "患者", "顔", "مريض", "Ã©", "# coding: cp1252 é"]


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "t.csv").write_bytes(data)
        return read_text(tmp_path / "t.csv")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_single_odd_word_is_read_as_it_was_written(read, encoding):
    for word in WESTERN if encoding == "cp1252" else WESTERN + OTHERS:
        for text in (word, f"image,note\na.jpg,{word}\n", "a.jpg,\n" * 900 + word):
            assert read(text.encode(encoding)) == text


def test_valid_utf8_is_never_taken_for_anything_else(read):
    rng = np.random.default_rng(0)
    for highest in (0x80, 0x100, 0x800, 0xD800):
        for _ in range(100):
            text = "".join(map(chr, rng.integers(1, highest, rng.integers(12))))
            assert read(text.encode()) == text


@pytest.mark.parametrize("data", [b"PK\x03\x04\0\0", "a,b".encode("utf-16-le"), b"a\x81\x8d"])
def test_other_bytes_are_refused(read, data):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        read(data)


def test_spss_writes_no_zero_before_the_decimal_sign():
    numbers = {".00": 0, ",00": 0, ".000": 0, "3,00": 3, ".50": None, ".": None, "2,000": None}
    assert {text: whole_number(text) for text in numbers} == numbers
