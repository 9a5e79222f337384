import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from acnegrade.cohorts.photos import read_photo as read
from acnegrade.cohorts.scan import scan
from acnegrade.errors import UserError
from helpers import noise, save_photo

GREY = noise(0)[..., 0]


def dicom(levels, kind, bits=8, **elements):
    dataset = Dataset()
    dataset.SOPClassUID = uid.VLPhotographicImageStorage
    dataset.set_pixel_data(levels, kind, bits)
    dataset.update(elements)
    return dataset


def saved(dataset, folder):
    dataset.save_as(folder / "a.dcm", enforce_file_format=True)
    return folder / "a.dcm"


def encapsulated(data, syntax):
    dataset = dicom(noise(0), "RGB", PhotometricInterpretation="YBR_FULL_422")
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([data])
    return dataset


def test_rgb_is_read_with_its_camera(tmp_path):
    saved(dicom(noise(0), "RGB", Manufacturer="Maker", ManufacturerModelName="One"), tmp_path)
    [photo] = scan(tmp_path, tmp_path / ".cache").photos.values()
    assert photo.camera == "Maker One"
    assert np.array_equal(photo.pixels(), noise(0))


def test_the_depth_is_what_bits_stored_says_however_dark_the_photo(tmp_path):
    for bits in (12, 16):
        levels = (noise(0) // 8).astype(np.uint16) * 2 ** (bits - 8) + 1
        assert np.array_equal(read(saved(dicom(levels, "RGB", bits), tmp_path)), noise(0) // 8)


@pytest.mark.parametrize(
    ("space", "expected"),  # worked out with each space's matrix into sRGB
    [
        ("SRGB", [150, 110, 90]),
        ("ADOBERGB", [164, 110, 88]),
        ("DISPLAYP3", [157, 108, 86]),
        ("ROMMRGB", [200, 118, 105]),
    ],
)
def test_the_named_colour_space_is_converted(tmp_path, space, expected):
    dataset = dicom(np.full((4, 4, 3), (150, 110, 90), np.uint8), "RGB", ColorSpace=space)
    np.testing.assert_allclose(read(saved(dataset, tmp_path))[0, 0], expected, atol=1)


def test_ybr_becomes_rgb(tmp_path):
    dataset = dicom(convert_color_space(noise(0), "RGB", "YBR_FULL"), "YBR_FULL")
    np.testing.assert_allclose(read(saved(dataset, tmp_path)), noise(0).astype(int), atol=1)


def test_an_encapsulated_jpeg_gives_the_jpegs_pixels(tmp_path):
    jpeg = save_photo(tmp_path / "a.jpg", noise(0) // 4 + np.uint8([150, 90, 60]))
    found = read(saved(encapsulated(jpeg.read_bytes(), uid.JPEGBaseline8Bit), tmp_path))
    np.testing.assert_allclose(found, read(jpeg).astype(int), atol=1)


def test_a_palette_is_looked_up(tmp_path):
    dataset, palette = dicom(GREY, "PALETTE COLOR"), noise(1, 1, 256)[0]
    for name, levels in zip(("Red", "Green", "Blue"), palette.T.astype("<u2"), strict=True):
        dataset.add_new(f"{name}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(f"{name}PaletteColorLookupTableData", "OW", (levels * 256).tobytes())
    assert np.array_equal(read(saved(dataset, tmp_path)), palette[GREY])


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (dicom(GREY, "MONOCHROME2"), GREY),
        (dicom(GREY, "MONOCHROME1"), 255 - GREY),
        (dicom(GREY * np.uint16(2), "MONOCHROME2", 12), GREY // 8),
        (dicom(GREY + np.uint16(900), "MONOCHROME2", 16, WindowCenter=1028, WindowWidth=256), GREY),
    ],
)
def test_grey_is_shown_as_the_file_asks(tmp_path, dataset, expected):
    assert (read(saved(dataset, tmp_path)) == expected[..., None]).all()


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (dicom(np.stack([noise(0)] * 3), "RGB"), "a DICOM file of 3 frames"),
        (encapsulated(b"junk", uid.JPEGLSLossless), "in JPEG-LS Lossless .* cannot be decoded"),
        (encapsulated(b"junk", uid.MPEG2MPML), "in MPEG2 .* cannot be decoded"),
        (dicom(GREY, "MONOCHROME2", Rows=9000, Columns=9000), "over the limit of 50 megapixels"),
    ],
)
def test_what_cannot_be_graded_is_refused_with_the_reason(tmp_path, dataset, message):
    with pytest.raises(UserError, match=message):
        read(saved(dataset, tmp_path))
