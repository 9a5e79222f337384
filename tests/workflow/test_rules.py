"""What every rule asks for under the Slurm profile. The Snakefile is read, and no job is run."""

import inspect
import json
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
import yaml
from pydantic import TypeAdapter
from snakemake.api import SnakemakeApi
from snakemake.resources import Resources
from snakemake.settings.types import ConfigSettings, ResourceSettings

from acnegrade.versions import STAGES
from helpers import ROOT

PROFILE = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
WILDCARDS = {
    "cohort": "demo",
    "target": "demo_external",
    "model": "lens_grf",
    "detector": "yolo",
    "encoder": "dense",
    "mask": "afss",
    "fold": "0",
}


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    """Each rule that runs a job, with its settings and its resources."""
    folder = tmp_path_factory.mktemp("rules")
    defaults = [f"{name}={value}" for name, value in PROFILE["default-resources"].items()]
    with SnakemakeApi() as api, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.syspath_prepend(ROOT / "src")  # as the Snakefile does, so that it is undone
        workflow = api.workflow(
            ResourceSettings(
                cores=1, default_resources=Resources.parse(defaults, allow_expressions=True)
            ),
            ConfigSettings(config={"device": "cuda", "grading": {"photos": "."}}),
            snakefile=ROOT / "Snakefile",
        )._workflow
        workflow.dag_settings = None
        yield {rule.name: described(rule) for rule in workflow.rules if rule.shellcmd}


def described(rule):
    settings = rule.params.settings
    resources = rule.expand_resources(WILDCARDS, [], 1, skip_evaluation={"gpu_turn"})
    settings = json.loads(
        settings(SimpleNamespace(**WILDCARDS)) if callable(settings) else settings
    )
    files = {**rule.expand_input(WILDCARDS)[0]._names, **rule.output._names}
    return SimpleNamespace(
        function=rule.shellcmd.split()[2],
        arguments=settings["arguments"],
        files=files.keys() - {"after"},
        versions=settings["versions"],
        resources=dict(resources.items()),
    )


def test_every_rule_gives_its_function_what_it_takes(rules):
    for rule in rules.values():
        signature = inspect.signature(resolve_name(f"acnegrade.{rule.function}"))
        runtime = signature.parameters.keys() & {"runtime"}
        signature.bind(**rule.arguments, **dict.fromkeys(rule.files | runtime))
        for name, value in rule.arguments.items():
            TypeAdapter(signature.parameters[name].annotation).validate_python(value)


def test_the_version_of_every_stage_reaches_a_rule(rules):
    assert {pair for rule in rules.values() for pair in rule.versions.items()} == STAGES.items()


@pytest.mark.parametrize(
    ("stage", "rule"),
    [
        ("stress", "stress_models"),
        ("landmarks", "find_duplicates"),
        ("readings", "map_lesions"),
        ("owners", "read_labels"),
        ("density", "train_detector"),
    ],
)
def test_a_stage_without_a_rule_reruns_the_one_that_computes_it(rules, stage, rule):
    assert stage in rules[rule].versions


def test_the_gpu_partition_gets_every_job_that_asks_for_a_gpu_and_no_other(rules):
    on_gpu = {name for name, rule in rules.items() if rule.resources.get("gpu")}
    assert {"find_faces", "train_curve_points", "shard_tokens", "stress_models"} < on_gpu
    assert "write_report" in rules.keys() - on_gpu
    partitions = {name: rule.resources["slurm_partition"] for name, rule in rules.items()}
    assert partitions == {name: "gpu" if name in on_gpu else "cpu" for name in rules}
    assert (PROFILE["executor"], PROFILE.get("set-resources")) == ("slurm", None)
