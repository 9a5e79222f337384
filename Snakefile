import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod
from snakemake.utils import min_version

min_version("9.27")
HERE = Path(workflow.basedir)
sys.path.insert(0, str(HERE / "src"))

from acnegrade.methods.spec import Method
from acnegrade.workflow.session import Needs
from acnegrade.workflow.session import Session, stage
from acnegrade.workflow.settings import encode
from acnegrade.workflow.study import one_of
from acnegrade.workflow.study import targets, with_upstream
from acnegrade.workflow.terminal import BriefProgress, RunSummary


configfile: HERE / "config.yaml"


report: "rules/captions/workflow.rst"


use_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
given = workflow.config_settings
session = Session(config, given.config, given.configfiles, use_conda)
study, settings, path = session.study, session.settings, session.study.path
needs = Needs(workflow, session.has_gpu)
logger.addFilter(summary := RunSummary(study, workflow))
BriefProgress.attach(logger, workflow)
shell.prefix("{session.shell_prefix}")
ENVIRONMENT = str(HERE / "envs" / session.environment)
TARGETS = targets(study)


include: "rules/targets.smk"
include: "rules/cohorts.smk"
include: "rules/weights.smk"
include: "rules/audit.smk"
include: "rules/features.smk"
include: "rules/detection.smk"
include: "rules/shards.smk"
include: "rules/training.smk"
include: "rules/bundles.smk"
include: "rules/curves.smk"
include: "rules/results.smk"


rule report:
    """Everything, ending in the HTML report."""
    default_target: True
    input:
        lambda _: with_upstream([path("report"), path("headline")], workflow.rules),
        # Snakemake's own report prints a flagged job's params, and write_report's hold paths.
        report(path("report"), "rules/captions/report.rst", category="Report"),
        # No rule's output, as Snakemake would delete it with the user's files in it.
        report(
            [files for files in [path("report_files")] if Path(files).is_dir()],
            "rules/captions/files.rst",
            category="Tables and figures",
            patterns=["figures/{name}.svg", "tables/{name}.csv"],
        ),


onstart:
    session.refuse_edits(workflow.dag.needrun_jobs())


onsuccess:
    summary.after_success()


onerror:
    summary.after_failure()
