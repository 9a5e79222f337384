"""What was done, in words, from the settings that really ran."""

from acnegrade.config.jobs import Described
from acnegrade.config.schema import RESNET_YOLO, Training
from acnegrade.config.weights import local_encoder
from acnegrade.store.records import Record

FEATURES = {
    "probabilities": "the global probabilities",
    "count_grade": "the grade that the count implies",
    "count": "the count",
    "confidence": "the boxes' mean and highest confidence",
    "area": "their summed area",
}


def data_text(statistics: Record, audit: Record, intake: Record) -> str:
    folds, scale = audit["folds"], statistics["scale"]
    sizes = ", ".join(
        f"{sum(f[s] for f in folds) / len(folds):.0f} {s}" for s in ("train", "validation", "test")
    )
    searched = (
        "identical files, altered copies and other shots of one face"
        if audit["near_duplicates"]
        else "identical files"
    )
    return (
        f"Of {intake['listed']} listed {'synthetic ' * statistics['synthetic']}photos, {intake['used']} were used, "
        f"graded as {', '.join(scale['grades'])}. They were searched for {searched}, which left "
        f"{audit['groups']} independent groups. "
        + (
            f"{len(folds)} folds were run, with on average"
            if len(folds) > 1
            else "One split was run, with"
        )
        + f" {sizes} photos. {len(audit['leaked'])} test photos had their subject or a duplicate among those that were trained on."
    )


def statistics_text(statistics: Record) -> str:
    unit, test = statistics["unit"], statistics["test"]
    combined = f" A visit's views were combined by `{statistics['combine']}`." * (unit == "visit")
    primary = statistics["primary"]
    declared = (
        f"The primary comparison was {' against '.join(primary)}."
        if primary
        else "No primary comparison was declared."
    )
    return (
        f"Each of the {test['units']} test {unit}s got one held-out prediction from each model, averaged over its seeds.{combined} "
        f"Intervals are 95% percentiles of {statistics['resamples']:,} bootstrap resamples of subjects, paired for differences; a "
        "photo with no known subject counts as one. Kappa has quadratic weights. Accuracies were compared by McNemar's exact "
        f"test, with Holm's correction over {len(test['comparisons'])} comparisons. {declared}"
    )


def model_text(described: Described) -> str:
    model, parts = described.model, []
    if model.uses_faces:
        parts.append(_global_text(described))
    if model.uses_boxes:
        parts.append(_boxes_text(described))
    match model.kind:
        case "count_rule":
            parts.append("The grade was the scale's for their number.")
        case "count_trees":
            parts.append("Gradient-boosted trees gave the grade from their number.")
        case "lens_grf":
            fusion = model.fusion
            seen = (
                f"embedded by {_encoder(described, model.patch_encoder)}"
                if fusion.appearance
                else "described by their geometry"
            )
            pooled = (
                f"{fusion.blocks} set attention blocks"
                if fusion.pooling == "attention"
                else "their mean"
            )
            use = (
                "corrected the global logits" + " through a gate" * fusion.gate
                if fusion.residual
                else "gave the logits with the global evidence"
            )
            parts.append(
                f"Up to {model.max_lesions} were {seen}, pooled by {pooled}, and {use} (LENS-GRF; {_training(fusion)})."
            )
        case "cg_haf":
            fitted = (
                "validation photos" if model.stack.fit_on == "validation" else "out-of-fold outputs"
            )
            features = ", ".join(FEATURES[name] for name in model.stack.features)
            conditioned = {
                "never": "",
                "always": " It was conditioned on the count.",
                "gated": " A count-conditioned candidate was put to the selection gate.",
            }
            parts.append(
                f"A class-balanced logistic regression, fitted on {fitted}, gave the grade from {features} (CG-HAF).{conditioned[model.stack.conditioned]}"
            )
        case "ordinal":
            how = {
                "fixed": "the scale's thresholds",
                "refitted": "a proportional-odds model",
                "auto": "the scale's thresholds or a proportional-odds model, as inner cross-validation chose",
            }
            parts.append(f"The density's sum gave the grade by {how[model.thresholds]}.")
    return " ".join(parts)


def _global_text(described: Described) -> str:
    model, head, mode = described.model, described.model.global_head, described.mask.mode
    aids = {
        "class-balanced sampling": head.balanced,
        "label distributions": head.count_sigma,
        "a count loss": head.count_weight,
        "an agreement loss": head.agreement_weight,
        "an EMA teacher": head.teacher_weight,
    }
    used = ", ".join(name for name in aids if aids[name])
    return (
        f"Photos were {'' if mode == 'none' else f'skin-masked ({mode}) and '}embedded by {_encoder(described, model.encoder)}, "
        f"plain and in {described.views} augmented views. A head was trained on them for each of {len(model.seeds)} seeds "
        f"({_training(head)}){used and f', with {used}'}"
        + (
            f", and cross-fitted over {head.inner_folds} inner folds."
            if head.inner_folds > 1
            else "."
        )
    )


def _boxes_text(described: Described) -> str:
    detector, model = described.detector, described.model
    if detector is None:
        return "Lesions were a rater's own boxes, so the model is privileged."
    others = f" on the boxes of {', '.join(detector.cohorts)}" if detector.cohorts else ""
    if detector.kind == "density":
        encoders = " and ".join(_encoder(described, name) for name in detector.density.encoders)
        what, inner = (
            f"density heads on the tokens of {encoders}, trained{others or ' on the fold'}",
            detector.density.inner_folds,
        )
    else:
        built = (
            "a YOLO head on ResNet-18"
            if detector.architecture == RESNET_YOLO
            else _file_name(detector.architecture)
        )
        trained = (
            f"trained for {detector.training.epochs} epochs{others}"
            if detector.train
            else "used as given"
        )
        what, inner = (
            f"{_file_name(detector.weights or built)} at {detector.image_size} pixels, {trained}",
            detector.inner_folds,
        )
    crossed = f"cross-fitted over {inner} inner folds" if inner > 1 else "not cross-fitted"
    kept = f" Boxes of confidence {model.confidence:g} or more were kept." * (
        model.kind != "ordinal"
    )
    return f"Lesions were found by {what}{f' and {crossed}' * detector.train}.{kept}"


def _encoder(described: Described, name: str) -> str:
    encoder = described.encoders[name]
    source = (
        f"local {encoder.architecture or name} weights"
        if local_encoder(encoder.weights)
        else encoder.weights.partition("@")[0]
    )
    return f"{source} (frozen, {encoder.size} pixels, {encoder.precision})"


def _training(settings: Training) -> str:
    return (
        f"AdamW, learning rate {settings.learning_rate:g}, batch {settings.batch}, "
        f"the best of {settings.epochs} epochs by validation loss"
    )


def _file_name(path: str) -> str:
    """A bundle tells nothing of its maker's folders."""
    return path.replace("\\", "/").rpartition("/")[2]
