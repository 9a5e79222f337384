"""The one way into Ultralytics, with its network use and its user-wide settings turned off."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from acnegrade.errors import UserError, first_line


@cache
def ultralytics() -> Any:
    settings_folder = tempfile.mkdtemp(prefix="acnegrade-yolo-")
    atexit.register(shutil.rmtree, settings_folder, ignore_errors=True)
    os.environ.update(
        YOLO_CONFIG_DIR=settings_folder,
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
    )
    pillows_open = Image.open
    import ultralytics as library
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR, downloads

    Image.open = pillows_open  # it swaps in one that looks for a plugin when a photo is damaged
    # Its switches are for analytics and for experiment trackers, which upload photos.
    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it fetches this font, for plots that we turn off
    # It strips apostrophes from every checkpoint's path, even that of a file which is there.
    download = downloads.attempt_download_asset
    vars(downloads)["attempt_download_asset"] = lambda file, *rest, **options: (
        str(file) if Path(file).is_file() else download(file, *rest, **options)
    )
    return library


def open_model(path: Path | str, source: str | None = None) -> Any:
    """An Ultralytics model, from a checkpoint or an architecture's YAML file."""
    library = ultralytics()
    try:
        model = library.YOLO(str(path), task="detect")
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        raise UserError(
            f"{source or path}: Ultralytics cannot load this detector ({first_line(error)})."
        ) from error
    if model.task != "detect":
        raise UserError(f"{source or path}: a model for the task `{model.task}`, not a detector.")
    return model
