"""Files of settings, for the workflow and for the commands that run without Snakemake."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from acnegrade.config.keys import known_name, merge
from acnegrade.errors import UserError, raise_all
from acnegrade.places import PIPELINE, PROJECT_FILE
from acnegrade.scale import Scale
from acnegrade.sheets.text import plain, read_text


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
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")
    refuse_repeated_keys(path, text)
    try:
        settings = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise UserError(f"{where}: not valid YAML ({getattr(error, 'problem', error)}).") from error
    if not isinstance(settings, Mapping):
        raise UserError(f"{path}: expected `key: value` settings.")
    return dict(settings)


def refuse_repeated_keys(path: Path, text: str) -> None:
    """YAML and JSON let the last one win. Other faults are left to whoever loads the file."""
    try:
        nodes = [yaml.compose(text.expandtabs(), yaml.SafeLoader)]  # JSON may have tabs
    except yaml.YAMLError:
        return
    problems, seen = [], set()
    while nodes:
        if (node := nodes.pop(0)) in seen:  # through an alias
            continue
        seen.add(node)
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            nodes += [value for _, value in node.value]
            problems += [f"{path}, {repeat}" for repeat in _repeats(node)]
    raise_all(problems)


def _repeats(mapping: yaml.MappingNode) -> Iterator[str]:
    """Letter case makes no other key. Two spellings may be listed if they are given one value."""
    earlier: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in mapping.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            first, first_value = earlier.setdefault(plain(key.value), (key, value))
            if first is not key and (first.value == key.value or first_value.value != value.value):
                lines = f"lines {first.start_mark.line + 1} and {key.start_mark.line + 1}"
                yield f"{lines}: the key `{key.value}` is given twice. Join the two, or drop one."
