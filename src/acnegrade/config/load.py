"""From the merged YAML mapping to a checked `Config`."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from acnegrade.config import schema
from acnegrade.config.schema import RATER, Config, Model
from acnegrade.errors import UserError, raise_all
from acnegrade.scale import Scale

# Each section of named entries: its key under `defaults`, and its entries' type.
SECTIONS: dict[str, tuple[str, type[BaseModel]]] = {
    "cohorts": ("cohort", schema.Cohort),
    "detectors": ("detector", schema.Detector),
    "encoders": ("encoder", schema.Encoder),
    "masks": ("mask", schema.Mask),
    "models": ("model", schema.Model),
}


def load_config(raw: Mapping[str, Any]) -> Config:
    raise_all(list(_unknown_keys(raw)))
    resolved = {key: value for key, value in raw.items() if key != "defaults"}
    for section, (kind, _) in SECTIONS.items():
        entries = {str(name): entry or {} for name, entry in raw[section].items()}
        resolved[section] = {
            name: merge(raw["defaults"][kind], _inherit(section, entries, [name]))
            for name in entries
        }
    try:
        config = Config.model_validate(resolved)
    except ValidationError as error:
        raise_all(_describe(error, raw))
    raise_all(list(_broken_links(config)))
    return config


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as Snakemake merges config files: mappings by key, all else by replacement."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def _inherit(section: str, entries: Mapping[str, Any], chain: list[str]) -> dict[str, Any]:
    entry = dict(entries[chain[-1]])
    if "like" not in entry:
        return entry
    parent = str(entry.pop("like"))
    where = f"config, {section}.{chain[-1]}.like"
    if parent in chain:
        raise UserError(f"{where}: {' -> '.join([*chain, parent])} goes in a circle.")
    if parent not in entries:
        raise UserError(f"{where}: no such entry {_nearest(parent, entries)}")
    return merge(_inherit(section, entries, [*chain, parent]), entry)


def _nearest(name: object, valid: Iterable[str]) -> str:
    choices = sorted(valid)
    close = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    advice = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(choices)}."
    return f"`{name}`. {advice}"


def _unknown_keys(raw: Mapping[str, Any]) -> Iterator[str]:
    """Checked before entries inherit, so that a slip is reported once, where it was written."""
    yield from _unknown_in(raw, Config, "", also=["defaults"])
    for section in ["defaults", "scales", *SECTIONS]:
        if not isinstance(raw.get(section), Mapping):
            yield f"config, {section}: expected a mapping of names to settings."
            return
    kinds = dict(SECTIONS.values())
    for kind, defaults in raw["defaults"].items():
        if kind in kinds:
            yield from _unknown_in(defaults, kinds[kind], f"defaults.{kind}")
        else:
            yield f"config, defaults: unknown key {_nearest(kind, kinds)}"
    for name, scale in raw["scales"].items():
        yield from _unknown_in(scale, Scale, f"scales.{name}")
    for section, (_, entry_type) in SECTIONS.items():
        for name, entry in raw[section].items():
            yield from _unknown_in(entry or {}, entry_type, f"{section}.{name}", also=["like"])


def _unknown_in(
    values: object, settings: type[BaseModel], path: str, also: Iterable[str] = ()
) -> Iterator[str]:
    where = f"config, {path}" if path else "config"
    if not isinstance(values, Mapping):
        yield f"{where}: expected `key: value` settings, not {values!r}."
        return
    fields = {name: field.annotation for name, field in settings.model_fields.items()}
    valid = [*fields, *also]
    for key, value in values.items():
        inner = fields.get(key)
        if key not in valid:
            yield f"{where}: unknown key {_nearest(key, valid)}"
        elif isinstance(inner, type) and issubclass(inner, BaseModel):
            yield from _unknown_in(value, inner, f"{path}.{key}".lstrip("."))


def _describe(error: ValidationError, raw: Mapping[str, Any]) -> list[str]:
    """One line for each bad value. A bad default is named once, not in each entry that takes it."""
    lines: dict[str, None] = {}
    for problem in error.errors():
        path, value = [str(part) for part in problem["loc"]], problem["input"]
        if problem["type"] == "too_short" and value:
            continue  # its items were refused, and each has a line of its own
        if path[0] in SECTIONS and len(path) > 2:
            kind = SECTIONS[path[0]][0]
            default = raw["defaults"][kind]
            for key in path[2:]:
                default = default.get(key) if isinstance(default, Mapping) else default
            if value is not None and default == value:
                path[:2] = ["defaults", kind]
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "tuple_type":
            cause = "expected a list in square brackets"
        if problem["type"] == "string_pattern_mismatch":
            cause = "a name is made of letters, digits, `_`, `-` and `.`"
        given = "" if isinstance(value, Mapping) else f" (given: {value!r})"
        lines[f"config, {'.'.join(path)}: {cause}{given}."] = None
    return list(lines)


def _broken_links(config: Config) -> Iterator[str]:
    if RATER in config.detectors:
        yield f"config, detectors: the name `{RATER}` is kept for a rater's boxes."
    for name in config.run:
        if name not in config.models:
            yield f"config, run: no such model {_nearest(name, config.models)}"
    running = {name: config.models[name] for name in config.run if name in config.models}
    # Models mostly share their links, so each fault is told for the first model that has it.
    faults: dict[str, str] = {}
    for name, model in running.items():
        for fault in _model_faults(model, config):
            faults.setdefault(fault, name)
    yield from (f"config, models.{name}: {fault}" for fault, name in faults.items())
    real = [name for name, cohort in config.cohorts.items() if not cohort.synthetic]
    if real and running and not faults and not any(m.cohort in real for m in running.values()):
        yield (
            f"config, cohorts.{real[0]}: no model uses it, so only the demo would run. "
            f"Add `defaults: {{model: {{cohort: {real[0]}}}}}`."
        )
    seen = set()
    for pair in config.statistics.comparisons or ():
        where = f"config, statistics.comparisons, [{', '.join(pair)}]"
        if not set(pair) <= running.keys():
            yield f"{where}: both models must be listed in `run`."
        elif pair[0] == pair[1] or running[pair[0]].cohort != running[pair[1]].cohort:
            yield f"{where}: expected two models of the same cohort."
        elif frozenset(pair) in seen:
            yield f"{where}: this pair is listed twice."
        seen.add(frozenset(pair))


def _model_faults(model: Model, config: Config) -> Iterator[str]:
    links: list[tuple[str, str, Iterable[str]]] = [
        ("cohort", model.cohort, config.cohorts),
        ("encoder", model.encoder, config.encoders),
        ("encoder", model.patch_encoder, config.encoders),
        ("mask", model.mask, config.masks),
        ("source of boxes", model.boxes, [RATER, *config.detectors]),
    ]
    if model.cohort in config.cohorts:
        links.append(("scale", config.cohorts[model.cohort].scale, config.scales))
    missing = [f"no such {what} {_nearest(n, valid)}" for what, n, valid in links if n not in valid]
    yield from missing
    if missing or not model.uses_boxes:
        return

    cohort = config.cohorts[model.cohort]
    limits = config.scales[cohort.scale].count_limits
    if model.kind == "count_rule" and limits is None:
        yield f"the scale `{cohort.scale}` has no `count_limits`. Leave count rules out of `run`."
    if model.kind == "lens_grf" and limits and model.fusion.count_cap <= limits[-1]:
        yield f"`fusion.count_cap` must be above the scale's last count limit, {limits[-1]}."
    detector = config.detectors.get(model.boxes)
    if cohort.layout == "csv" and cohort.boxes is None and (detector is None or detector.train):
        yield (
            f"the cohort `{model.cohort}` has no `boxes`. Give it some, set `run: [global]`, "
            "or bring a detector's `weights` and leave the oracles out of `run`."
        )
    if detector and model.confidence < detector.confidence_floor:
        yield f"`confidence` is under the detector's floor, {detector.confidence_floor}."
