"""From the merged YAML mapping to a checked `Config`."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from pydantic import ValidationError

from acnegrade.detectors.spec import Detector
from acnegrade.errors import UserError, raise_all, some
from acnegrade.methods.spec import Method
from acnegrade.progress import warn
from acnegrade.schema import RATER
from acnegrade.settings import (
    ANY,
    Keys,
    did_you_mean,
    match_name,
    merge,
    schema_keys,
    with_known_keys,
)
from acnegrade.workflow.checks import (
    broken_links,
    changes_nothing,
    model_faults,
    unread_defaults,
    unread_settings,
)
from acnegrade.workflow.config import Config

DEMO = "demo"
# The sections of named entries, each with its key under `defaults`.
SECTIONS = {f"{name}s": name for name in ("cohort", "detector", "encoder", "mask", "model")}
# The settings that name another entry, and its section.
LINKS = {
    "cohorts": {"scale": "scales", "audit_with": "cohorts", "transfer_to": "cohorts"},
    "detectors": {"cohorts": "cohorts"},
    "models": {
        "cohort": "cohorts",
        "encoder": "encoders",
        "patch_encoder": "encoders",
        "mask": "masks",
        "boxes": "detectors",
        "ablates": "models",
    },
}


def load_config(written: Mapping[str, Any], warns: bool = False) -> Config:
    """Check the settings, and resolve `like`, `defaults` and ablations. With `warns`, which is for
    the start of a run, also tell of the defaults that have no effect on it."""
    # Keys are checked before entries inherit, so that a slip is told once, where it was written.
    problems: list[str] = []
    raw = with_known_keys(written, _keys(), ["config"], problems)
    raise_all(problems)
    resolved = {key: value for key, value in raw.items() if key not in ("defaults", "ablations")}
    for section, entry in SECTIONS.items():
        resolved[section] = {
            name: merge(raw["defaults"][entry], _inherit(section, raw[section], [name]))
            for name in raw[section]
        }
    _add_ablations(resolved, raw["ablations"])
    _even_out_names(resolved)
    left_open = _fill_in(resolved)
    try:
        config = Config.model_validate(resolved)
    except ValidationError as error:
        raise_all(_describe(error, raw))
    ablations = [
        name
        for name, model in config.models.items()
        if model.ablates in config.ablate and not changes_nothing(model, config)
    ]
    run = dict.fromkeys([*(_usual_run(config) if left_open else config.run), *ablations])
    config = config.model_copy(update={"run": tuple(run)})
    raise_all([*dict.fromkeys(unread_settings(raw, config)), *broken_links(config)])
    for message in unread_defaults(raw, config) if warns else ():
        warn(message)
    return config


def _keys() -> Keys:
    """Return the valid keys. A model or a detector has every kind's, as it may be `like` one."""
    keys = schema_keys(Config) or {}
    registries: dict[str, Mapping[str, Any]] = {
        "models": Method.kinds(),
        "detectors": Detector.kinds(),
    }
    for section, kinds in registries.items():
        keys[section] = {ANY: reduce(merge, (schema_keys(kind) or {} for kind in kinds.values()))}
    keys["defaults"] = {entry: keys[section][ANY] for section, entry in SECTIONS.items()}
    keys["ablations"] = dict.fromkeys(Method.kinds(), keys["models"])
    return merge(keys, {section: {ANY: {"like": None}} for section in SECTIONS})


def _inherit(section: str, entries: Mapping[str, Any], chain: list[str]) -> dict[str, Any]:
    entry = dict(entries[chain[-1]] or {})
    if "like" not in entry:
        return entry
    parent = match_name(entry.pop("like"), entries)
    where = f"config, {section}.{chain[-1]}.like"
    if parent in chain:
        raise UserError(f"{where}: {' -> '.join([*chain, parent])} goes in a circle.")
    if parent not in entries:
        raise UserError(f"{where}: no such entry {did_you_mean(parent, entries)}")
    inherited = _inherit(section, entries, [*chain, parent])
    return merge({key: value for key, value in inherited.items() if key != "ablates"}, entry)


def _add_ablations(config: dict[str, Any], ablations: Mapping[str, Mapping[str, Any]]) -> None:
    """Add the model MODEL.CHANGE for each change that `ablate` or `run` asks for, unless null."""
    models = config["models"]

    def listed(key: str, valid: list[str]) -> list[str]:
        return [match_name(n, valid) for n in config[key]] if isinstance(config[key], list) else []

    whole = listed("ablate", list(models))
    for name, model in list(models.items()):
        for label, change in ablations.get(match_name(model["kind"], ablations), {}).items():
            new = f"{name}.{label}"
            if change is not None and (name in whole or new in listed("run", [new])):
                models.setdefault(new, merge(model, {**change, "ablates": name}))


def _even_out_names(config: dict[str, Any]) -> None:
    """Spell the name of an entry as the entry does, wherever a setting refers to it."""

    def evened(value: Any, valid: list[str]) -> Any:
        if isinstance(value, list):
            return [evened(item, valid) for item in value]
        return match_name(value, valid) if isinstance(value, str) else value

    for section, links in LINKS.items():
        for entry in config[section].values():
            for key in links.keys() & entry.keys():
                entry[key] = evened(entry[key], [*config[links[key]], RATER])
    naming_models = [(config, "run"), (config, "ablate"), (config["bundles"], "models")]
    for place, key in naming_models + [
        (config["statistics"], k) for k in ("primary", "comparisons")
    ]:
        place[key] = evened(place[key], list(config["models"]))


def _fill_in(config: dict[str, Any]) -> bool:
    """Set what the config leaves null, so that a user's one cohort is all that a study needs.
    Return whether `run` was left open."""
    cohorts, models = config["cohorts"], config["models"]
    own = [name for name, entry in cohorts.items() if str(entry["layout"]).lower() != DEMO]
    helpers = [entry["cohorts"] for entry in config["detectors"].values()]
    helpers += [entry[key] for entry in cohorts.values() for key in ("audit_with", "transfer_to")]
    helping = {str(name) for names in helpers if isinstance(names, list) for name in names}
    main = [name for name in own if name not in helping] or own or [DEMO]
    left_open = config["run"] is None
    listed = config["run"] if isinstance(config["run"], list) else []
    for name, model in models.items():
        if model["cohort"] is None:
            if len(main) > 1 and (left_open or name in listed):
                raise UserError(
                    f"config, cohorts: which of {some(main)} is the study about? "
                    "Say so with `defaults: {model: {cohort: NAME}}`."
                )
            model["cohort"] = main[0]
    if left_open and not own and len(demo := config["usual_run"]["demo"]) > 1:
        primary = config["statistics"]["primary"] or demo[:2]
        config["statistics"] = config["statistics"] | {"primary": primary}
    config["run"] = list(models) if left_open else config["run"]
    if config["study"] is None:
        config["study"] = "-".join(main)
    return left_open


def _usual_run(config: Config) -> tuple[str, ...]:
    """Return those of the usual models that the cohort has the boxes and the scale for."""
    real = any(not cohort.synthetic for cohort in config.cohorts.values())
    usual = config.usual_run.own if real else config.usual_run.demo

    def can_run(name: str) -> bool:
        if (model := config.models.get(name)) is None:
            return True
        if faults := list(model_faults(model, config)):
            return not any(fault.lacking for fault in faults)
        return not model.needs_counts or config.learns_boxes(model)

    return tuple(filter(can_run, usual)) or usual


def _describe(error: ValidationError, raw: Mapping[str, Any]) -> list[str]:
    """Word each bad value. A bad default is named once, not in each entry that takes it."""
    lines: dict[str, None] = {}
    for problem in error.errors():
        path, value = [str(part) for part in problem["loc"]], problem["input"]
        if problem["type"] == "too_short" and value:
            continue  # its items were refused, and each has a line of its own
        if path[0] in SECTIONS and len(path) > 2:
            kind = SECTIONS[path[0]]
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
        lines[f"config, {'.'.join(path)}: {cause}{given}.".replace("?.", "?")] = None
    return list(lines)
