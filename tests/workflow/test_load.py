import re
import tomllib

import pytest
import yaml

from acnegrade.errors import UserError
from acnegrade.settings import shipped_settings
from acnegrade.workflow.job_settings import JobSettings
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study
from helpers import DEFAULTS, ROOT, config_with


def test_an_entry_states_only_what_differs():
    config = config_with(
        models={"small": {"like": "lens_grf_oracle", "fusion": {"blocks": 1}}},
        defaults={"model": {"fusion": {"epochs": 7}}},
    )
    small = config.models["small"]
    assert (small.boxes, small.fusion.blocks, small.fusion.epochs) == ("rater", 1, 7)
    assert (small.fusion.heads, small.global_head.epochs) == (4, 40)


def test_one_entry_is_a_study_with_the_models_that_it_can_feed():
    bare = config_with(cohorts={"mine": {"table": "t.csv"}})
    assert (bare.study, bare.models["global"].cohort) == ("mine", "mine")
    assert (bare.run, bare.models["best"].boxes) == (("best",), "density")
    assert config_with().models["best"].boxes == "density"  # the demo runs the real one
    assert not any(DEFAULTS.models[name].inputs().faces for name in DEFAULTS.usual_run.own)
    assert config_with(cohorts={"mine": {"boxes": "b"}}).run == DEFAULTS.usual_run.own


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_untidy_config_gives_the_tidy_ones_settings(tmp_path, encoding):
    untidy = """
    Run: [Global, " LENS_GRF"]
    Cohorts:
      mine: {Table: 'Études\\t.csv ', Boxes: 2024, SCALE: IGA, First_Grade: 1.0, Splits: Drawn}
    """
    (tmp_path / "c.yaml").write_bytes(untidy.encode(encoding))
    cohort = {"table": "Études/t.csv", "boxes": "2024", "scale": "iga", "first_grade": 1}
    tidy = config_with(run=["global", "lens_grf"], cohorts={"mine": {**cohort, "splits": "drawn"}})
    assert load_config(shipped_settings([tmp_path / "c.yaml"])) == tidy


def test_numbers_that_yaml_reads_as_text_are_numbers():
    config = config_with(**yaml.safe_load("defaults: {model: {fusion: {learning_rate: 1e-3}}}"))
    assert config.models["lens_grf"].fusion.learning_rate == 0.001


@pytest.mark.parametrize(
    ("overlay", "message"),
    [
        ("stduy: x", "config: unknown key `stduy`. Did you mean `study`?"),
        ("defaults: {modle: {}}", "config, defaults: unknown key `modle`. Did you mean `model`?"),
        (
            "defaults: {model: {seed: 1}}",
            "defaults.model: unknown key `seed`. Did you mean `seeds`?",
        ),
        ("scales: {x: {grade: [a, b]}}", "scales.x: unknown key `grade`. Did you mean `grades`?"),
        ("run: [lens-grf]", "no such model `lens-grf`. Did you mean `lens_grf`?"),
        ("run: global", "config, run: expected a list"),
        ("run: [global, global]", "a value is listed twice"),
        ("study: ../x", "config, study: a name is made of"),
        ("models: {a: {like: b}, b: {like: a}}", "a -> b -> a goes in a circle"),
        ("models: {a: {like: globl}}", "no such entry `globl`. Did you mean `global`?"),
        ("models: {a: 3}", "config, models.a: expected `key: value` settings"),
        ("models: {a: {kind: ordnal}}", "models.a: no such kind `ordnal`. Did you mean `ordinal`?"),
        ("detectors: {density: {train: false}}", "a density detector is always trained"),
        ("encoders: {dense_robust: {worsened_views: true}}", "worsened_views: it is no switch"),
        ("encoders: {face: {face_finder: finder}}", "its encoder `face` gives no grid of tokens"),
        ("detectors: {density: {density: {encoders: [dense, dense_fast]}}}", "dense_fast must all"),
        ("models: []", "config, models: expected a mapping"),
        ("defaults: {model: {confidence: 2}}", "config, defaults.model.confidence: Input should"),
        ("models: {cg_haf: {confidence: 2}}", "config, models.cg_haf.confidence: Input should"),
        ("defaults: {model: {cohort: dmeo}}", "no such cohort `dmeo`. Did you mean `demo`?"),
        ("models: {lens_grf: {confidence: 0.001}}", "under the detector's floor, 0.01"),
        ("detectors: {yolo: {train: false}}", "`train: false` needs `weights`"),
        ("{run: [count_rule], cohorts: {demo: {scale: pillsbury}}}", "has no `count_limits`"),
        ("{run: [lens_grf], cohorts: {mine: {table: t.csv}}}", "has no `boxes`"),
        ("cohorts: {a: {}, b: {}}", "which of a, b is the study about?"),
        ("cohorts: {a: {raters: {x: {grde: g}}}}", "raters.x: unknown key `grde`"),
        ("cohorts: {a: {columns: {img: x}}}", "Input should be 'image', 'grade'"),
        ("models: {lens_grf_oracle: {rater: ann}}", "no such rater with boxes `ann`"),
        ("scales: {hayashi: {count_limits: [5, 20]}}", "a rising number for each grade"),
        ("statistics: {comparisons: [[global, x]]}", "both models must be listed in `run`"),
    ],
)
def test_a_slip_is_told_once_with_its_place(overlay, message):
    with pytest.raises(UserError, match=re.escape(message)) as error:
        config_with(**yaml.safe_load(overlay))
    assert "\n" not in str(error.value)


def test_the_papers_config_has_the_published_settings():
    config = config_with(**yaml.safe_load((ROOT / "configs/acne04-paper.yaml").read_text()))
    model, detector = config.models["lens_grf"], config.detectors["yolo"]
    assert (detector.weights, detector.image_size, config.device) == ("yolo11s.pt", 960, "cuda")
    assert (model.cohort, model.confidence, model.max_lesions) == ("acne04", 0.075, 16)
    fusion = model.fusion
    assert (fusion.learning_rate, fusion.batch, fusion.epochs) == (1e-4, 8, 40)


def test_the_cpu_config_runs_three_seeds_on_fold_0():
    config = config_with(**yaml.safe_load((ROOT / "configs/acne04-cpu.yaml").read_text()))
    assert {(config.models[name].cohort, fold) for name, fold in Study(config).runs()} == {
        ("acne04", 0)
    }
    assert {len(config.models[name].seeds) for name in ("global", "lens_grf")} == {3}


def test_models_share_the_results_that_they_have_in_common():
    ablations = {"unmasked": {"mask": "none"}, "more": {"max_lesions": 32}}
    study = Study(config_with(models=ablations, run=[*DEFAULTS.run, *ablations]))
    files = {name: study.model_files(name, 0) for name in study.models}
    assert files["more"]["global_head"] == files["global"]["global_head"]
    assert files["unmasked"]["global_head"] != files["global"]["global_head"]
    assert files["unmasked"]["patches"] == files["lens_grf"]["patches"]
    assert files["more"]["patches"] != files["lens_grf"]["patches"]


def test_results_inside_the_photo_folder_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "labels.csv").touch()
    config = config_with(run=["global"], cohorts={"mine": {"table": "labels.csv"}})
    with pytest.raises(UserError, match="lies inside the photo folder"):
        JobSettings(Study(config)).check()


def test_the_cuda_environment_has_the_packages_dependencies():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = yaml.safe_load((ROOT / "envs/cuda.yaml").read_text())["dependencies"][-1]["pip"]
    assert listed == [name for name in needed if not name.startswith("snakemake")]


def test_ablations_apply_to_any_model_of_their_kind():
    config = config_with(
        run=["lens_grf_oracle", "cg_haf", "cg_haf.F0"],
        ablate=["lens_grf_oracle"],
        ablations={"lens_grf": {"k8": None, "wide": {"fusion": {"width": 512}}}},
    )
    wide = config.models["lens_grf_oracle.wide"]
    assert (wide.inputs().privileged, wide.fusion.width, wide.ablates) == (
        True,
        512,
        "lens_grf_oracle",
    )
    assert [name for name in config.run if name.startswith("cg")] == ["cg_haf", "cg_haf.f0"]
    assert "lens_grf_oracle.k8" not in config.run
    assert "lens_grf_oracle.k32" in config.run


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cohorts": {"demo_external": {"mapping": None}}}, "mapping: give each of Mild, Moderate"),
        ({"cohorts": {"demo_external": {"mapping": {"Mild": "Grade 4"}}}}, "mapped below"),
        ({"cohorts": {"demo_external": {"combine": "summed_count"}}}, "needs a scale with"),
        ({"detectors": {"yolo": {"cohorts": ["demo_external"]}}}, "cannot test on it"),
        ({"run": ["lens_grf.no_cnn"]}, "it ablates `lens_grf`"),
        ({"statistics": {"primary": ["count_trees", "global"]}}, "both models must be listed"),
    ],
)
def test_a_study_that_does_not_fit_together_is_refused(changes, message):
    with pytest.raises(UserError, match=message):
        config_with(**changes)
