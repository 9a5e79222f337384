import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")
HERE = Path(workflow.basedir)
sys.path.insert(0, str(HERE / "src"))

from acnegrade.methods.spec import Method
from acnegrade.workflow.session import Session, one_of, stage
from acnegrade.workflow.job_settings import encode


configfile: HERE / "config.yaml"


report: "rules/captions/workflow.rst"


session = Session(workflow, logger)
study, settings, needs = session.study, session.settings, session.resources
path = study.path
shell.prefix("{session.shell_prefix}")
ENVIRONMENT = str(HERE / "envs" / session.environment)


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
        lambda _: session.target("report"),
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
    session.refuse_edits()


onsuccess:
    session.summary.after_success()


onerror:
    session.summary.after_failure()
