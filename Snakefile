import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

min_version("9.27")
HERE = Path(workflow.basedir)
sys.path.insert(0, str(HERE / "src"))

from acnegrade.workflow.frozen import Frozen
from acnegrade.workflow.session import Session
from acnegrade.workflow.shell import each, memory
from acnegrade.workflow.targets import targets
from acnegrade.workflow.upstream import with_upstream


configfile: HERE / "config.yaml"


report: "rules/captions/workflow.rst"


use_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
session = Session(config, workflow.config_settings.config, use_conda)
study, settings, frozen = session.study, session.study.settings, Frozen(session.study)
shell.prefix("{session.shell_prefix}")
ENVIRONMENT = str(HERE / "envs" / session.environment)
TARGETS = with_upstream(study)


include: "rules/targets.smk"
include: "rules/cohorts.smk"
include: "rules/weights.smk"
include: "rules/audit.smk"
include: "rules/features.smk"
include: "rules/detection.smk"
include: "rules/shards.smk"
include: "rules/training.smk"
include: "rules/bundles.smk"
include: "rules/results.smk"


rule report:
    """Everything, ending in the HTML report."""
    default_target: True
    input:
        study.path("report"),
        TARGETS["report"],


onsuccess:
    session.print_result()


onerror:
    session.print_failure()
