import numpy as np
import pytest

from acnegrade.boxes import as_boxes
from acnegrade.detection.dataset import tiles


@pytest.mark.parametrize("shape", [(128, 128), (150, 200), (40, 100)])
def test_every_lesion_is_in_a_tile_and_its_box_lies_on_it(shape):
    rng = np.random.default_rng(0)
    for _ in range(20):
        top, left = (int(rng.integers(side - 12)) for side in shape)
        pixels = np.zeros((*shape, 3), np.uint8)
        pixels[top : top + 12, left : left + 12] = 255
        cut = list(tiles(pixels, as_boxes([left, top, left + 12, top + 12, 1]), 64))
        assert {tile.shape for tile, _ in cut} == {(64, 64, 3)}
        labelled = [(tile, boxes[0]) for tile, boxes in cut if len(boxes)]
        assert labelled
        for tile, box in labelled:
            rows, columns = np.nonzero(tile[..., 0] == 255)
            assert box[:4].tolist() == [
                columns.min(),
                rows.min(),
                columns.max() + 1,
                rows.max() + 1,
            ]
