"""Settings that are each valid, but do not fit together or have no effect."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from acnegrade.errors import some
from acnegrade.kinds import Kind
from acnegrade.methods.inputs import Inputs, Lesions
from acnegrade.methods.spec import Fault, Method
from acnegrade.schema import RATER
from acnegrade.settings import did_you_mean, leaves, match_name, shipped_settings
from acnegrade.workflow.config import Config

FOR_GRIDS = ("layers", "tile", "lesion_pixels", "skip_skinless")


def broken_links(config: Config) -> Iterator[str]:
    """Yield a message for each setting that does not fit the entries that it names."""
    if RATER in config.detectors:
        yield f"config, detectors: the name `{RATER}` is kept for a rater's boxes."
    for name, detector in config.detectors.items():
        yield from (f"config, detectors.{name}: {fault}" for fault in detector.faults())
    for name in config.run:
        if name not in config.models:
            yield f"config, run: no such model {did_you_mean(name, config.models)}"
    running = config.running
    # Models mostly share their links, so each fault is told for the first model that has it.
    faults: dict[str, str] = {}
    for name, model in running.items():
        for fault in model_faults(model, config):
            faults.setdefault(fault.message, name)
    yield from (f"config, models.{name}: {fault}" for fault, name in faults.items())
    real = [name for name, cohort in config.cohorts.items() if not cohort.synthetic]
    if real and running and not faults and not any(m.cohort in real for m in running.values()):
        yield (
            f"config, cohorts.{real[0]}: no model uses it, so only the demo would run. "
            f"Add `defaults: {{model: {{cohort: {real[0]}}}}}`."
        )
    yield from _pair_faults("comparisons", config.statistics.comparisons or (), running)
    yield from _pair_faults("primary", filter(None, [config.statistics.primary]), running)
    for key, names in [("ablate", config.ablate), ("bundles.models", config.bundles.models or ())]:
        yield from (
            f"config, {key}: `run` has no model {did_you_mean(n, running)}"
            for n in names
            if n not in running
        )
    for name, model in running.items():
        if model.ablates and (
            model.ablates == name
            or getattr(running.get(model.ablates), "cohort", None) != model.cohort
        ):
            yield (
                f"config, models.{name}: it ablates `{model.ablates}`, so list that model, of the "
                "same cohort, in `run` too."
            )
    if not faults:
        for cohort in dict.fromkeys(model.cohort for model in running.values()):
            yield from _transfer_faults(cohort, config)


def _transfer_faults(source: str, config: Config) -> Iterator[str]:
    ours = config.cohort_scale(source)
    for name in (source, *config.cohorts[source].transfer_to):
        cohort, where = config.cohorts[name], f"config, cohorts.{name}"
        if cohort.combine == "summed_count" and not config.cohort_scale(name).count_limits:
            yield f"{where}: `combine: summed_count` needs a scale with `count_limits`."
        if cohort.adapt_criterion and not cohort.box_raters:
            yield f"{where}: `adapt_criterion` needs `boxes`."
    for name in config.cohorts[source].transfer_to:
        if name == source:
            yield f"config, cohorts.{name}: `transfer_to` names the cohort itself."
        elif name in config.helper_cohorts(source):
            yield (
                f"config, cohorts.{source}: a detector learns from `{name}`, so `transfer_to` "
                "cannot test on it."
            )
        elif config.cohorts[name].mapping or ours.grades != config.cohort_scale(name).grades:
            try:
                ours.mapped_to(config.cohort_scale(name), config.cohorts[name].mapping or {})
            except ValueError as error:
                yield f"config, cohorts.{name}.mapping: {error}"


def _pair_faults(
    key: str, pairs: Iterable[tuple[str, str]], running: Mapping[str, Method]
) -> Iterator[str]:
    seen = set()
    for pair in pairs:
        where = f"config, statistics.{key}, [{', '.join(pair)}]"
        if not set(pair) <= running.keys():
            yield f"{where}: both models must be listed in `run`."
        elif pair[0] == pair[1] or running[pair[0]].cohort != running[pair[1]].cohort:
            yield f"{where}: expected two models of the same cohort."
        elif frozenset(pair) in seen:
            yield f"{where}: this pair is listed twice."
        seen.add(frozenset(pair))


def model_faults(model: Method, config: Config) -> Iterator[Fault]:
    inputs, detector = model.inputs(), config.model_detector(model)
    cohorts = [model.cohort, *((detector and detector.cohorts) or ())]
    if home := config.cohorts.get(model.cohort):
        cohorts += home.audit_with + home.transfer_to
    links: list[tuple[str, Iterable[str], Iterable[str]]] = [
        ("cohort", cohorts, config.cohorts),
        ("scale", [config.cohorts[n].scale for n in cohorts if n in config.cohorts], config.scales),
        ("encoder", [*config.model_encoders(model), config.audit.encoder], config.encoders),
        ("mask", [inputs.faces.mask] if inputs.faces else [], config.masks),
        ("source of boxes", filter(None, [inputs.detector]), [RATER, *config.detectors]),
    ]
    if missing := [
        Fault(f"no such {what} {did_you_mean(name, valid)}")
        for what, names, valid in links
        for name in names
        if name not in valid
    ]:
        yield from missing
        return
    yield from model.faults(config.cohort_scale(model.cohort))
    yield from _framing_faults(inputs, detector.token_encoders if detector else (), config)
    if inputs.density and not (detector and detector.maps):
        yield Fault("it needs `boxes` from a detector that maps lesions, as `density` does.")
    if inputs.lesions:
        yield from _lesion_faults(inputs.lesions, model.cohort, config)


def _framing_faults(inputs: Inputs, grids: tuple[str, ...], config: Config) -> Iterator[Fault]:
    keys, dense = "`face_finder` and `worsened_views`", [config.encoders[name] for name in grids]
    if len({(encoder.face_finder, encoder.worsened_views) for encoder in dense}) > 1:
        yield Fault(f"its encoders {some(grids)} must all have the same {keys}.")
    for name in (part.encoder for part in (inputs.faces, inputs.patches) if part):
        encoder = config.encoders[name]
        if name not in grids and (encoder.face_finder or encoder.worsened_views):
            yield Fault(f"its encoder `{name}` gives no grid of tokens, which {keys} need.")


def _lesion_faults(lesions: Lesions, cohort: str, config: Config) -> Iterator[Fault]:
    detector, raters = config.detectors.get(lesions.source), config.cohorts[cohort].box_raters
    for name in detector.training_cohorts(cohort) if detector else [cohort]:
        if not config.cohorts[name].box_raters and (detector is None or detector.needs_boxes):
            yield Fault(
                f"the cohort `{name}` has no `boxes`. Give it some, name other `cohorts` for "
                "the detector to learn from, or leave the model out of `run`.",
                lacking=name == cohort,
            )
    if lesions.rater and detector:
        yield Fault(f"`rater` goes with `boxes: {RATER}`.")
    elif lesions.rater and raters and lesions.rater not in raters:
        yield Fault(f"no such rater with boxes {did_you_mean(lesions.rater, raters)}")
    if detector and lesions.confidence < detector.lowest_confidence:
        yield Fault(f"`confidence` is under the detector's floor, {detector.lowest_confidence}.")


def unread_settings(written: Mapping[str, Any], config: Config) -> Iterator[str]:
    """Yield a message for each setting of an entry that has no effect on it. An ablation that is
    made with one would report a false "no effect".

    `written` is the config before its entries took anything from `like` or `defaults`.
    """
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
    shipped = list(leaves(shipped_settings()))
    told = []
    for place, spec, entry in entries:
        for key, value in leaves(entry or {}):
            reason = _why_unread(key, spec)
            if reason and (f"{place}.{key}", value) not in shipped:
                told.append(spec)
                heirs = " and ".join(_heirs_that_read(key, place, written, config))
                advice = f"Move it to {heirs}." if heirs else _advice(key, place, spec, config)
                yield f"config, {place}.{key}: has no effect, as {reason}. {advice}".strip()
    for name, model in config.running.items():
        if model not in told and changes_nothing(model, config):
            yield f"config, run: `{name}` has the very settings of `{model.ablates}`. Leave it out."
    yield from _unread_by_encoders(written["encoders"], config)


def unread_defaults(written: Mapping[str, Any], config: Config) -> Iterator[str]:
    """Name the user's `defaults` that no model or detector of the run reads. That is only worth a
    warning: one config may serve several runs, each with some of its models."""
    models = list(config.running.values())
    readers: dict[str, Sequence[Kind]] = {
        "model": models,
        "detector": list(filter(None, map(config.model_detector, models))),
    }
    shipped = shipped_settings()["defaults"]
    for entry, specs in readers.items():
        if unread := [
            key
            for key, value in leaves(written["defaults"][entry])
            if (key, value) not in leaves(shipped[entry])
            and all(_why_unread(key, spec) for spec in specs)
        ]:
            yield f"config, defaults.{entry}: no {entry} of this run reads {some(unread)}."


def changes_nothing(ablation: Method, config: Config) -> bool:
    """Tell whether an ablation equals its model in every setting that is read."""
    if (model := config.models.get(ablation.ablates or "")) is None or model is ablation:
        return False
    return _read_settings(ablation) == _read_settings(model)


def _read_settings(spec: Kind) -> dict[str, Any]:
    settings = leaves(spec.model_dump(exclude={"ablates"}))
    return {key: value for key, value in settings if not _why_unread(key, spec)}


def _unread_by_encoders(written: Mapping[str, Any], config: Config) -> Iterator[str]:
    """Name the settings for grids of tokens on an encoder that gives one vector for each image."""
    inputs = [model.inputs() for model in config.running.values()]
    pooling = {part.encoder for model in inputs for part in (model.faces, model.patches) if part}
    gridded = {name for detector in config.detectors.values() for name in detector.token_encoders}
    gridded |= {encoder.face_finder or "" for encoder in config.encoders.values()}
    for name in sorted((pooling - gridded) & written.keys()):
        for key in (key for key in FOR_GRIDS if (written[name] or {}).get(key)):
            yield f"config, encoders.{name}.{key}: has no effect, as it gives no grid of tokens."


def _why_unread(key: str, spec: Kind) -> str | None:
    section = key.partition(".")[0]
    if section == "like" or section in type(spec).model_fields:
        return spec.unread().get(key) or spec.unread().get(section)
    return f"the kind `{spec.kind}` does not read it"


def _heirs_that_read(
    key: str, place: str, written: Mapping[str, Any], config: Config
) -> Iterator[str]:
    """Yield the entries that take the setting through `like`, and would change without it."""
    section, _, parent = place.partition(".")
    for name, entry in written[section].items():
        own = dict(leaves(entry or {}))
        if "like" in own and match_name(own["like"], written[section]) == parent and key not in own:
            if _why_unread(key, getattr(config, section)[name]):
                yield from _heirs_that_read(key, f"{section}.{name}", written, config)
            else:
                yield f"`{section}.{name}`"


def _advice(key: str, place: str, spec: Kind, config: Config) -> str:
    """Suggest a setting of a like name that is read, here or by the model's detector."""
    if key.partition(".")[0] in type(spec).model_fields:
        return ""
    readers = {place: spec}
    if isinstance(spec, Method) and (detector := config.model_detector(spec)):
        readers[f"detectors.{spec.inputs().detector}"] = detector
    by_name: dict[str, str] = {}
    for where, reader in readers.items():
        for path in _read_settings(reader):
            by_name.setdefault(path.rpartition(".")[2], f"{where}.{path}")
    if close := get_close_matches(key.rpartition(".")[2], by_name, n=1, cutoff=0.78):
        return f"Did you mean `{by_name[close[0]]}`?"
    own = [name for name in type(spec).model_fields if name not in ("kind", "cohort", "ablates")]
    return f"Its settings are {', '.join(own)}."
