"""Settings that have no effect are refused, with the one that was probably meant."""

import re

import pytest
import yaml

from acnegrade.errors import UserError
from acnegrade.settings import merge
from acnegrade.workflow.load import load_config
from helpers import ROOT, SHIPPED, config_with


def refusals(text):
    with pytest.raises(UserError) as refusal:
        config_with(**yaml.safe_load(text))
    return re.findall("config, .*", str(refusal.value))


def test_an_ablation_that_equals_its_model_is_told_key_by_key():
    written = "models: {mine: {like: best, encoder: resnet50, mask: none, confidence: 0.9}}"
    encoder, mask, confidence = refusals(written)
    assert encoder == (
        "config, models.mine.encoder: has no effect, as the kind `ordinal` does not read it. "
        "Did you mean `detectors.density.density.encoders`?"
    )
    assert mask.startswith("config, models.mine.mask: has no effect")
    assert confidence.endswith("Its settings are boxes, thresholds, prior_smoothing, composition.")


@pytest.mark.parametrize(
    ("written", "key", "advice"),
    [
        ("detectors: {density: {inner_folds: 2}}", "inner_folds", "density.density.inner_folds`"),
        ("detectors: {density: {training: {epochs: 2}}}", "training.epochs", "density.epochs`"),
        ("detectors: {yolo: {density: {inner_folds: 2}}}", "inner_folds", "yolo.inner_folds`"),
        ("models: {global: {Fusion: {epochs: 3}}}", "fusion.epochs", "global_head.epochs`"),
        ("{run: [best], models: {best: {seeds: [4]}}}", "seeds", "density.density.seed`"),
        ("models: {lens_grf_oracle: {confidence: 0.5}}", "confidence", "a rater's boxes are used"),
        (
            "detectors: {yolo: {weights: a.pt, train: false, inner_folds: 3}}",
            "inner_folds",
            "false",
        ),
        ("models: {global: {global_head: {teacher_decay: 0.9}}}", "teacher_decay", "is 0"),
        ("models: {lens_grf: {fusion: {residual: false, gate: false}}}", "gate", "is false"),
        ("models: {best: {thresholds: refitted, prior_smoothing: 0.2}}", "prior_smoothing", "own"),
        (
            "models: {a: {like: best, mask: none}, b: {like: a}, c: {like: b, kind: global}}",
            "mask",
            "Move it to `models.c`",
        ),
        ("encoders: {face: {layers: [3]}}", "layers", "no grid of tokens"),
        ("{ablations: {ordinal: {a: {mask: none}}}, run: [best, best.a]}", "ordinal.a.mask", "are"),
    ],
)
def test_it_names_the_key_and_what_to_do(written, key, advice):
    [refusal] = refusals(written)
    assert re.fullmatch(rf"config, \S+\.{key}: has no effect.*{advice}.*", refusal)


@pytest.mark.parametrize(
    "written",
    [
        "models: {mine: {like: lens_grf_density, kind: ordinal}}",
        "models: {cg_haf: {kind: global}}",
        "defaults: {model: {mask: none, fusion: {epochs: 1}}, detector: {inner_folds: 2}}",
        "{run: [lens_grf_oracle, cg_haf, global], ablate: [lens_grf_oracle, cg_haf, global]}",
    ],
)
def test_keys_that_are_only_inherited_raise_nothing(written):
    assert config_with(**yaml.safe_load(written)).run


@pytest.mark.parametrize(
    ("run", "warnings"),
    [
        (["lens_grf"], []),
        (
            ["global"],
            ["model of this run reads fusion.epochs", "detector of this run reads image_size"],
        ),
        (
            ["best"],
            [
                "model of this run reads seeds, fusion.epochs",
                "detector of this run reads image_size",
            ],
        ),
    ],
)
def test_a_default_that_nothing_in_the_run_reads_gives_a_warning(run, warnings, capsys):
    defaults = {"model": {"Seeds": [4], "fusion": {"epochs": 1}}, "detector": {"image_size": 320}}
    load_config(merge(SHIPPED, {"run": run, "defaults": defaults}), warns=True)
    assert (
        re.findall(r"Warning: config, defaults\.\w+: no (.*)\.", capsys.readouterr().err)
        == warnings
    )


def test_an_ablation_that_would_change_nothing_is_not_run():
    run = config_with(run=["global"], ablate=["global"]).run
    assert run == ("global", "global.no_mask")  # it has none of the aids that the others take away
    [refusal] = refusals("run: [global, global.no_teacher]")
    assert "`global.no_teacher` has the very settings of `global`" in refusal


def test_no_shipped_config_has_an_idle_setting():
    cohort = {"cohorts": {"acne04": {"layout": "acne04"}}}
    found = {}
    for path in ROOT.glob("configs/*.yaml"):
        settings = yaml.safe_load(path.read_text(encoding="utf-8"))
        found[path.stem] = config_with(**(cohort if "acne04" in path.stem else {}) | settings).run
    assert "demo-full" in found
    assert all(found.values())
