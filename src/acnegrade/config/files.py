"""Config files, for the commands that run without Snakemake."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from acnegrade.config.keys import known_name, merge
from acnegrade.errors import UserError
from acnegrade.places import PIPELINE, PROJECT_FILE
from acnegrade.scale import Scale
from acnegrade.sheets.text import read_text


def with_shipped(files: Iterable[Path] = ()) -> dict[str, Any]:
    """The shipped settings, with those of some files merged in."""
    merged = read_settings(PIPELINE / "config.yaml")
    for path in files:
        merged = merge(merged, read_settings(path))
    return merged


def of_project(files: Iterable[Path] | None) -> dict[str, Any]:
    """As `acnegrade run` merges them: the project's own file here comes first."""
    return with_shipped([*filter(Path.exists, [Path(PROJECT_FILE)]), *(files or ())])


def scale_from(text: str) -> Scale:
    """A shipped scale's name, or the grades' names, rising, with commas between."""
    scales = with_shipped()["scales"]
    if (name := known_name(text, scales)) in scales:
        return Scale(**scales[name])
    grades = tuple(grade.strip() for grade in text.split(","))
    if not all(grades) or len({grade.casefold() for grade in grades}) != max(2, len(grades)):
        raise UserError(
            f"`{text}` is no scale. Name {', '.join(scales)}, or two or more grades with commas "
            "between, each once."
        )
    return Scale(grades=grades)


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(read_text(path).replace("\N{NO-BREAK SPACE}", " "))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{where}: not valid YAML ({getattr(error, 'problem', error)}).") from error
    if not isinstance(settings, Mapping):
        raise UserError(f"{path}: expected `key: value` settings.")
    return dict(settings)
