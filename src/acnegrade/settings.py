"""The base of all settings, and how a file of them is read and checked."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapSerializer

from acnegrade.errors import UserError, raise_all
from acnegrade.files import PIPELINE, PROJECT_FILE
from acnegrade.scale import Scale
from acnegrade.text import plain, read_text

WEIGHT_SUFFIXES = (".bin", ".pt", ".pth", ".safetensors")
ANY = "*"  # stands for the names that users give to their entries
Keys = dict[str, Any]  # the valid keys, each with the keys below it, or None for a plain value
T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        validate_default=True,
    )

    @classmethod
    def from_settings(cls, settings: "Settings", /, **further: object) -> Self:
        """Take the values that other settings hold under the same names, and some further ones."""
        return cls(**{**settings.model_dump(include=set(cls.model_fields)), **further})


def _no_repeats(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower limit comes first")
    return pair


def _path(given: object) -> object:
    """Take a path with either slash. YAML reads a folder named 2024 as a number."""
    text = str(given).strip() if isinstance(given, str | int) else given
    return text.replace("\\", "/") if isinstance(text, str) and not os.path.lexists(text) else text


AnyCase = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
Distinct = Annotated[tuple[T, ...], AfterValidator(_no_repeats)]
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), AfterValidator(_no_repeats)]
Range = Annotated[tuple[T, T], AfterValidator(_rising)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Text = Annotated[str, Field(min_length=1)]
Location = Annotated[Path, BeforeValidator(_path), AfterValidator(Path.expanduser)]
Locations = Annotated[
    OneOrMore[Location],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    WrapSerializer(lambda paths, dump: dump(paths)[0] if len(paths) == 1 else dump(paths)),
]
Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(gt=0, lt=1)]
Byte = Annotated[int, Field(ge=0, le=255)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Precision = Annotated[Literal["fp32", "bf16"], AnyCase]
EncoderPrecision = Annotated[Literal["fp32", "bf16", "int8", "auto"], AnyCase]
InnerFolds = Annotated[int, Field(ge=1, le=20)]


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as Snakemake merges config files: mappings by key, all else by replacement."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value, with its keys joined by dots."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def match_name(name: object, valid: Iterable[str]) -> str:
    """Return the valid name that differs from this one in letter case or stray spaces at most."""
    return next((known for known in valid if plain(known) == plain(str(name))), str(name).strip())


def did_you_mean(name: object, valid: Iterable[str]) -> str:
    """End a message about an unknown name with that name, and the valid ones that it may mean."""
    choices = sorted(valid)
    close = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    advice = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(choices)}."
    return f"`{name}`. {advice}"


def schema_keys(kind: Any) -> Keys | None:
    """Return the keys that a type of settings has, or None for a plain value."""
    if get_origin(kind) is dict and (inner := schema_keys(get_args(kind)[1])):
        return {ANY: inner}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: schema_keys(field.annotation) for name, field in kind.model_fields.items()}
    return None


def with_known_keys(values: Any, keys: Keys | None, place: list[str], problems: list[str]) -> Any:
    """Return the values with their keys spelt as in `keys`, and add the unknown to `problems`.
    `place` is the file's name, and then the keys that lead to these values."""
    if keys is None:
        return values
    where, named = f"{place[0]}, {'.'.join(place[1:])}".removesuffix(", "), ANY in keys
    if not isinstance(values, Mapping):
        expected = "a mapping of names to settings" if named else "`key: value` settings"
        if not (named and values is None):
            problems.append(f"{where}: expected {expected}, not {values!r}.")
        return {}
    known: dict[str, Any] = {}
    for written, value in values.items():
        key = match_name(written, known if named else keys)
        if not (named or key in keys):
            problems.append(f"{where}: unknown key {did_you_mean(written, keys)}")
            continue
        if not (named and value is None):
            value = with_known_keys(value, keys[ANY if named else key], [*place, key], problems)
        # Snakemake leaves a user's `Study` beside the default `study`, and after it, so it wins.
        known = merge(known, {key: value})
    return known


def shipped_settings(files: Iterable[Path] = ()) -> dict[str, Any]:
    """Return the shipped settings, with those of some files merged in."""
    merged = deepcopy(_read_shipped())
    for path in files:
        merged = merge(merged, read_settings(path))
    return merged


@cache
def _read_shipped() -> dict[str, Any]:
    return read_settings(PIPELINE / "config.yaml")


def project_settings(files: Iterable[Path] | None) -> dict[str, Any]:
    """Return the settings as `acnegrade run` merges them: the study's own file here comes first."""
    return shipped_settings([*filter(Path.exists, [Path(PROJECT_FILE)]), *(files or ())])


def shipped_scales() -> dict[str, Scale]:
    return {name: Scale(**values) for name, values in shipped_settings()["scales"].items()}


def parse_scale(text: str) -> Scale:
    """Read a shipped scale's name, or the grades' names, rising, with commas between."""
    scales = shipped_scales()
    if (name := match_name(text, scales)) in scales:
        return scales[name]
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
    """Raise for a key that is given twice, where YAML and JSON would let the last one win. Other
    faults are left to whoever loads the file."""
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


def local_encoder(weights: str) -> Path | None:
    """Return the file or folder that an encoder's `weights` mean, or None for a Hub name."""
    path = Path(weights).expanduser()
    hub_shaped = re.fullmatch(r"\w[\w.-]*/[\w.-]+(@[\w./-]+)?", weights)
    if hub_shaped and not path.exists() and path.suffix not in WEIGHT_SUFFIXES:
        return None
    return path
