"""Settings that are each valid, but do not fit together."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from acnegrade.config.keys import nearest
from acnegrade.config.schema import RATER, Config, Model


class Fault(NamedTuple):
    message: str
    lacking: bool = False  # nothing is misspelt: the cohort just cannot feed this model


def broken_links(config: Config) -> Iterator[str]:
    if RATER in config.detectors:
        yield f"config, detectors: the name `{RATER}` is kept for a rater's boxes."
    for name in config.run:
        if name not in config.models:
            yield f"config, run: no such model {nearest(name, config.models)}"
    running = {name: config.models[name] for name in config.run if name in config.models}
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
    yield from _faults_of_pairs("comparisons", config.statistics.comparisons or (), running)
    yield from _faults_of_pairs("primary", filter(None, [config.statistics.primary]), running)
    for key, names in [("ablate", config.ablate), ("bundles.models", config.bundles.models or ())]:
        yield from (
            f"config, {key}: `run` has no model {nearest(n, running)}"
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
            yield from _faults_of_transfer(cohort, config)


def _faults_of_transfer(source: str, config: Config) -> Iterator[str]:
    ours = config.scale_of(source)
    for name in (source, *config.cohorts[source].transfer_to):
        cohort, theirs, where = (
            config.cohorts[name],
            config.scale_of(name),
            f"config, cohorts.{name}",
        )
        if cohort.combine == "summed_count" and not theirs.count_limits:
            yield f"{where}: `combine: summed_count` needs a scale with `count_limits`."
        if cohort.adapt_criterion and not cohort.box_raters:
            yield f"{where}: `adapt_criterion` needs `boxes`."
    for name in config.cohorts[source].transfer_to:
        if name == source:
            yield f"config, cohorts.{name}: `transfer_to` names the cohort itself."
        elif name in config.helpers(source):
            yield (
                f"config, cohorts.{source}: a detector learns from `{name}`, so `transfer_to` "
                "cannot test on it."
            )
        elif config.cohorts[name].mapping or ours.grades != config.scale_of(name).grades:
            try:
                ours.mapped_to(config.scale_of(name), config.cohorts[name].mapping or {})
            except ValueError as error:
                yield f"config, cohorts.{name}.mapping: {error}"


def _faults_of_pairs(
    key: str, pairs: Iterable[tuple[str, str]], running: Mapping[str, Model]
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


def model_faults(model: Model, config: Config) -> Iterator[Fault]:
    detector = config.detectors.get(model.boxes) if model.uses_boxes else None
    cohorts = [model.cohort, *((detector.cohorts or ()) if detector else ())]
    if model.cohort in config.cohorts:
        cohorts += (
            config.cohorts[model.cohort].audit_with + config.cohorts[model.cohort].transfer_to
        )
    links: list[tuple[str, str, Iterable[str]]] = [
        *(("cohort", name, config.cohorts) for name in cohorts),
        *(
            ("scale", config.cohorts[n].scale, config.scales)
            for n in cohorts
            if n in config.cohorts
        ),
        ("encoder", model.encoder, config.encoders),
        ("encoder", model.patch_encoder, config.encoders),
        ("encoder", config.audit.encoder, config.encoders),
        *(
            ("encoder", name, config.encoders)
            for name in (detector.density.encoders if detector else ())
        ),
        ("mask", model.mask, config.masks),
        ("source of boxes", model.boxes, [RATER, *config.detectors]),
    ]
    missing = [f"no such {what} {nearest(n, valid)}" for what, n, valid in links if n not in valid]
    yield from map(Fault, missing)
    if not missing and model.uses_faces:
        head, limits = model.global_head, config.scale_of(model.cohort).count_limits
        if (
            (head.count_sigma or head.agreement_weight)
            and limits
            and head.count_bins <= limits[-1] + 1
        ):
            yield Fault(
                f"`global_head.count_bins` must be above {limits[-1] + 1}, to reach the last grade."
            )
        if model.kind == "cg_haf" and model.stack.fit_on == "out_of_fold" and head.inner_folds == 1:
            yield Fault("`stack.fit_on: out_of_fold` needs `global_head.inner_folds` of 2 or more.")
        if model.kind == "cg_haf" and model.stack.features == ("count_grade",) and not limits:
            yield Fault(
                "the feature `count_grade` needs a scale with `count_limits`.", lacking=True
            )
    if not missing and model.uses_boxes:
        yield from _faults_of_boxes(model, config)


def _faults_of_boxes(model: Model, config: Config) -> Iterator[Fault]:
    cohort, detector = config.cohorts[model.cohort], config.detectors.get(model.boxes)
    limits = config.scales[cohort.scale].count_limits
    if model.kind == "ordinal" and (detector is None or detector.kind != "density"):
        yield Fault("an ordinal model needs `boxes` from a detector of the kind `density`.")
    fixed = model.kind == "count_rule" or (model.kind, model.thresholds) == ("ordinal", "fixed")
    if fixed and limits is None:
        message = f"the scale `{cohort.scale}` has no `count_limits`. Leave the model out of `run`."
        yield Fault(message, lacking=True)
    if model.kind == "lens_grf" and limits and model.fusion.count_cap <= limits[-1]:
        yield Fault(f"`fusion.count_cap` must be above the scale's last count limit, {limits[-1]}.")
    if detector is None or detector.train:
        for name in (detector and detector.cohorts) or [model.cohort]:
            if not config.cohorts[name].box_raters:
                yield Fault(
                    f"the cohort `{name}` has no `boxes`. Give it some, name other `cohorts` for "
                    "the detector to learn from, or leave the model out of `run`.",
                    lacking=name == model.cohort,
                )
    if model.rater and detector:
        yield Fault(f"`rater` goes with `boxes: {RATER}`.")
    elif model.rater and cohort.box_raters and model.rater not in cohort.box_raters:
        yield Fault(f"no such rater with boxes {nearest(model.rater, cohort.box_raters)}")
    if detector and detector.kind == "yolo" and model.confidence < detector.confidence_floor:
        yield Fault(f"`confidence` is under the detector's floor, {detector.confidence_floor}.")
