"""Settings that were written on a model or a detector, but have no effect on it.

An ablation that is made with one would report a false "no effect", so they are refused.
"""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from acnegrade.config.files import with_shipped
from acnegrade.config.keys import known_name, leaves
from acnegrade.config.kinds import Kind
from acnegrade.methods.spec import Method
from acnegrade.workflow.config import Config

FOR_GRIDS = ("layers", "tile", "lesion_pixels", "skip_skinless")


def unread_settings(written: Mapping[str, Any], config: Config) -> Iterator[str]:
    """`written` is the config before its entries took anything from `like` or `defaults`."""
    entries: list[tuple[str, Kind, Any]] = [
        (f"{section}.{name}", getattr(config, section)[name], entry)
        for section in ("models", "detectors")
        for name, entry in written[section].items()
    ]
    for name, model in config.running.items():
        if model.ablates in config.models and name not in written["models"]:
            kind, label = config.models[model.ablates].kind, name[len(model.ablates or "") + 1 :]
            entries.append((f"ablations.{kind}.{label}", model, written["ablations"][kind][label]))
    # What config.yaml itself says of an entry stays in it when a user changes its kind.
    shipped = list(leaves(with_shipped()))
    told = []
    for place, spec, entry in entries:
        for key, value in leaves(entry or {}):
            reason = _reason(key, spec)
            if reason and (f"{place}.{key}", value) not in shipped:
                told.append(spec)
                heirs = " and ".join(_heirs_that_read(key, place, written, config))
                advice = f"Move it to {heirs}." if heirs else _advice(key, place, spec, config)
                yield f"config, {place}.{key}: has no effect, as {reason}. {advice}".strip()
    for name, model in config.running.items():
        if model not in told and changes_nothing(model, config):
            yield f"config, run: `{name}` has the very settings of `{model.ablates}`. Leave it out."
    yield from _unread_by_encoders(written["encoders"], config)


def changes_nothing(ablation: Method, config: Config) -> bool:
    """Tell whether an ablation equals its model in every setting that is read."""
    if (model := config.models.get(ablation.ablates or "")) is None or model is ablation:
        return False
    return _read(ablation) == _read(model)


def _read(spec: Kind) -> dict[str, Any]:
    settings = leaves(spec.model_dump(exclude={"ablates"}))
    return {key: value for key, value in settings if not _reason(key, spec)}


def _unread_by_encoders(written: Mapping[str, Any], config: Config) -> Iterator[str]:
    """The settings for grids of tokens, on an encoder that gives one vector for each image."""
    inputs = [model.inputs() for model in config.running.values()]
    pooling = {part.encoder for model in inputs for part in (model.faces, model.patches) if part}
    gridded = {name for detector in config.detectors.values() for name in detector.token_encoders}
    gridded |= {encoder.face_finder or "" for encoder in config.encoders.values()}
    for name in sorted((pooling - gridded) & written.keys()):
        for key in (key for key in FOR_GRIDS if (written[name] or {}).get(key)):
            yield f"config, encoders.{name}.{key}: has no effect, as it gives no grid of tokens."


def _reason(key: str, spec: Kind) -> str | None:
    section = key.partition(".")[0]
    if section == "like" or section in type(spec).model_fields:
        return spec.unread().get(key) or spec.unread().get(section)
    return f"the kind `{spec.kind}` does not read it"


def _heirs_that_read(
    key: str, place: str, written: Mapping[str, Any], config: Config
) -> Iterator[str]:
    """The entries that take the setting through `like`, and would change if it were deleted."""
    section, _, parent = place.partition(".")
    for name, entry in written[section].items():
        own = dict(leaves(entry or {}))
        if "like" in own and known_name(own["like"], written[section]) == parent and key not in own:
            if _reason(key, getattr(config, section)[name]):
                yield from _heirs_that_read(key, f"{section}.{name}", written, config)
            else:
                yield f"`{section}.{name}`"


def _advice(key: str, place: str, spec: Kind, config: Config) -> str:
    """The setting of a like name that is read, here or by the model's detector."""
    if key.partition(".")[0] in type(spec).model_fields:
        return ""
    readers = {place: spec}
    if isinstance(spec, Method) and (detector := config.detector_of(spec)):
        readers[f"detectors.{spec.inputs().detector}"] = detector
    by_name: dict[str, str] = {}
    for where, reader in readers.items():
        for path in _read(reader):
            by_name.setdefault(path.rpartition(".")[2], f"{where}.{path}")
    if close := get_close_matches(key.rpartition(".")[2], by_name, n=1, cutoff=0.78):
        return f"Did you mean `{by_name[close[0]]}`?"
    own = [name for name in type(spec).model_fields if name not in ("kind", "cohort", "ablates")]
    return f"Its settings are {', '.join(own)}."
