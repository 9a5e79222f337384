"""A DICOM photograph, as a Pillow image."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base
from pydicom import Dataset, dcmread
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from acnegrade.cohorts.photo_colours import to_uint8
from acnegrade.cohorts.photo_formats import check_size


def open_dicom(data: bytes) -> Image.Image:
    dataset = dcmread(io.BytesIO(data))
    if "PixelData" not in dataset:
        raise ValueError("a DICOM file that holds no picture")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise ValueError(f"a DICOM file of {frames} frames; export the one to grade as a photo")
    check_size(dataset.Columns, dataset.Rows, "DICOM")
    try:
        levels = pixel_array(dataset)  # this also turns YBR into RGB
    except RuntimeError as error:
        kind = dataset.file_meta.TransferSyntaxUID.name
        raise ValueError(
            f"its DICOM pixels, in {kind}, cannot be decoded; export it uncompressed"
        ) from error
    image = Image.fromarray(_displayed(levels, dataset))
    image.info["icc_profile"] = dataset.get("ICCProfile")
    image.info["color_space"] = dataset.get("ColorSpace")
    image.getexif()[Base.Make] = dataset.get("Manufacturer") or ""
    image.getexif()[Base.Model] = dataset.get("ManufacturerModelName") or ""
    return image


def _displayed(levels: NDArray[Any], dataset: Dataset) -> NDArray[np.uint8]:
    kind = dataset.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        *_, bits = dataset.RedPaletteColorLookupTableDescriptor
        return to_uint8(apply_color_lut(levels, dataset), 2**bits - 1)
    if levels.ndim == 2 and dataset.get("WindowWidth"):
        centre, width = (np.ravel(dataset.get(f"Window{part}"))[0] for part in ("Center", "Width"))
        window = centre - width / 2, centre + width / 2 - 1
        shown = np.interp(apply_modality_lut(levels, dataset), window, (0.5, 255.5))
        pixels = shown.astype(np.uint8)
    else:
        pixels = to_uint8(levels, 2**dataset.BitsStored - 1)
    return np.asarray(255 - pixels if kind == "MONOCHROME1" else pixels)
