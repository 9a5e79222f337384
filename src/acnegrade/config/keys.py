"""The keys of a config as they were written: evened out in case and spacing, or refused."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel

from acnegrade.config import schema
from acnegrade.errors import raise_all
from acnegrade.scale import Scale
from acnegrade.sheets.text import plain

# Each section of named entries: its key under `defaults`, and its entries' type.
SECTIONS: dict[str, tuple[str, type[BaseModel]]] = {
    "cohorts": ("cohort", schema.Cohort),
    "detectors": ("detector", schema.Detector),
    "encoders": ("encoder", schema.Encoder),
    "masks": ("mask", schema.Mask),
    "models": ("model", schema.Model),
}


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as Snakemake merges config files: mappings by key, all else by replacement."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def known_name(name: object, valid: Iterable[str]) -> str:
    """The valid name that differs from this one in letter case or stray spaces at most."""
    return next((known for known in valid if plain(known) == plain(str(name))), str(name).strip())


def nearest(name: object, valid: Iterable[str]) -> str:
    choices = sorted(valid)
    close = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    advice = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(choices)}."
    return f"`{name}`. {advice}"


def with_known_keys(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Done before entries inherit, so that a slip is reported once, where it was written."""
    problems: list[str] = []
    config = _settings(raw, schema.Config, "", problems, also=["defaults", "ablations"])
    for section in ["defaults", "ablations", "scales", *SECTIONS]:
        if not isinstance(config.get(section), Mapping):
            raise_all([*problems, f"config, {section}: expected a mapping of names to settings."])
    kinds = dict(SECTIONS.values())
    config["defaults"] = {
        kind: _settings(values, kinds[kind], f"defaults.{kind}", problems)
        for kind, values in _keyed(config["defaults"], kinds, "config, defaults", problems).items()
    }
    config["scales"] = _entries(config["scales"], Scale, "scales", problems)
    for section, (_, kind) in SECTIONS.items():
        config[section] = _entries(config[section], kind, section, problems, also=["like"])
    config["ablations"] = {
        kind: _ablations(changes, f"ablations.{kind}", problems)
        for kind, changes in _keyed(
            config["ablations"], get_args(schema.Kind), "config, ablations", problems
        ).items()
    }
    raise_all(problems)
    return config


def settings_with_known_keys(
    values: object, kind: type[BaseModel], where: str, problems: list[str]
) -> dict[str, Any]:
    """For a file of settings other than the config."""
    found: list[str] = []
    settings = _settings(values, kind, "", found)
    problems += [where + problem.removeprefix("config") for problem in found]
    return settings


def _ablations(changes: object, path: str, problems: list[str]) -> dict[str, Any]:
    """An ablation that is set to null is left out."""
    if not isinstance(changes, Mapping | None):
        problems.append(f"config, {path}: expected a mapping of names to settings.")
        return {}
    kept = {name: change for name, change in (changes or {}).items() if change is not None}
    return _entries(kept, schema.Model, path, problems)


def _entries(
    entries: Mapping[Any, Any],
    kind: type[BaseModel],
    path: str,
    problems: list[str],
    also: Iterable[str] = (),
) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for written, entry in entries.items():
        name = known_name(written, named)
        named = merge(named, {name: _settings(entry or {}, kind, f"{path}.{name}", problems, also)})
    return named


def _settings(
    values: object, kind: type[BaseModel], path: str, problems: list[str], also: Iterable[str] = ()
) -> dict[str, Any]:
    where = f"config, {path}" if path else "config"
    if not isinstance(values, Mapping):
        problems.append(f"{where}: expected `key: value` settings, not {values!r}.")
        return {}
    fields = {name: field.annotation for name, field in kind.model_fields.items()}
    settings = _keyed(values, [*fields, *also], where, problems)
    for key, value in settings.items():
        inner, below = fields.get(key), f"{path}.{key}".lstrip(".")
        if isinstance(inner, type) and issubclass(inner, BaseModel):
            settings[key] = _settings(value, inner, below, problems)
        elif key == "raters" and isinstance(value, Mapping):
            settings[key] = _entries(value, schema.Rater, below, problems)
    return settings


def _keyed(
    values: Mapping[Any, Any], valid: Iterable[str], where: str, problems: list[str]
) -> dict[str, Any]:
    """Snakemake leaves a user's `Study` beside the default `study`, and after it, so it wins."""
    keyed: dict[str, Any] = {}
    for written, value in values.items():
        if (key := known_name(written, valid)) in valid:
            keyed = merge(keyed, {key: value})
        else:
            problems.append(f"{where}: unknown key {nearest(written, valid)}")
    return keyed
