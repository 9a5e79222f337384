"""Using the workflow outside a checkout: a project's folder."""

import shutil
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from acnegrade.errors import UserError
from acnegrade.files import PIPELINE, PROJECT_FILE

HEADING = "# Your settings. defaults.yaml lists them all, and configs/ has examples.\n"
STARTER = """\
# As it stands, `acnegrade run` runs the synthetic demo.
device: auto

# cohorts:
#   clinic:
#     folder: clinic/photos
#     table: clinic/grades.csv
"""


def start_project(folder: Path, settings: Mapping[str, Any] | None = None) -> str:
    """Write a study's files, and return its settings as they were written."""
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True) if settings else STARTER
    names = (PROJECT_FILE, "defaults.yaml", "configs", "profiles")
    if taken := [name for name in names if (folder / name).exists()]:
        raise UserError(f"{folder / taken[0]}: exists already. Name another folder.")
    for name in ("configs", "profiles"):
        shutil.copytree(PIPELINE / name, folder / name)
    (folder / "defaults.yaml").write_text(_defaults(), "utf-8")
    (folder / PROJECT_FILE).write_text(HEADING + text, "utf-8")
    return text


def _defaults() -> str:
    """config.yaml, and below it what each kind of model or detector reads."""
    from acnegrade.detectors.spec import Detector
    from acnegrade.methods.spec import Method

    kinds = {
        name: kind.model_validate({}).model_dump(mode="json", exclude={"cohort", "ablates"})
        for name, kind in {**Method.kinds(), **Detector.kinds()}.items()
    }
    shipped = (PIPELINE / "config.yaml").read_text("utf-8")
    own = textwrap.indent(yaml.safe_dump({"what each kind reads": kinds}, sort_keys=False), "# ")
    return f"# A copy to read. Changes go in study.yaml.\n\n{shipped}\n{own}"
