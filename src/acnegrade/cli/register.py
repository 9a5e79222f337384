"""`acnegrade register`."""

import glob
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from acnegrade.cli.options import ConfigFiles
from acnegrade.errors import UserError
from acnegrade.files import digest
from acnegrade.store.output_folder import OutputFolder


def register(
    crop: Annotated[Path, Argument(help="What a rater drew on.")],
    photo: Annotated[Path, Argument(help="The whole photo.")],
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
    picture: Annotated[Path | None, Option(help="Draw the fit into this PNG or JPEG.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 3 on a refusal.")] = False,
    configfile: ConfigFiles = None,
) -> None:
    """Find a crop's place on its photo, and accept or refuse the fit."""
    from acnegrade.cohorts.photos import read_photo
    from acnegrade.config.files import with_shipped
    from acnegrade.registration.fit import judged, measure_fit
    from acnegrade.registration.picture import draw_fit
    from acnegrade.workflow.load import load_config

    if picture and picture.resolve() in (crop.resolve(), photo.resolve()):
        raise UserError(f"{picture}: is one of the inputs. Give the picture another name.")
    limits = load_config(with_shipped(configfile or ())).registration
    images = read_photo(crop), read_photo(photo)
    with ExitStack() as stack:
        if picture:
            output = stack.enter_context(OutputFolder(picture.parent))
            command, names = f"register-{digest(picture.name)[:12]}", [glob.escape(picture.name)]
            picture = stack.enter_context(output.replace(command, names)) / picture.name
        fit = judged(measure_fit(*images, limits.max_side), limits)
        if picture:
            draw_fit(*images, fit, picture)
    if as_json:
        print(json.dumps(fit))
    else:
        print("Accepted." if fit["accepted"] else f"Refused: {fit['reason']}.")
        for name, value in list(fit.items())[2:]:
            if value is not None:
                print(f"  {name}: {round(value, 3) if isinstance(value, float) else value}")
    raise Exit(3 if strict and not fit["accepted"] else 0)
