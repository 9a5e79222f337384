"""`acnegrade init` and `acnegrade run`."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from acnegrade.store.output_folder import refuse_inside_bundle
from acnegrade.workflow.launch import snakemake_command, start_project

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def init(folder: Annotated[Path, Argument(help="It is made if it is not there.")]) -> None:
    """Start a project, with its settings, example configs and cluster profiles."""
    refuse_inside_bundle(folder)
    start_project(folder)
    print(f"Wrote {folder / 'study.yaml'}. In that folder, `acnegrade run` runs the demo.")


def run(
    context: Context,
    resume: Annotated[
        bool, Option("--resume", help="First lift the lock that a killed run left.")
    ] = False,
) -> None:
    """Run the workflow with the study.yaml here. Targets and other options go to Snakemake."""
    command = snakemake_command(context.args)
    if resume:
        subprocess.run([*command, "--unlock"], check=False)  # if it fails, the run says why
    elif any(Path(".snakemake/locks").glob("*.lock")):
        advice = "A run has locked this folder. If it was killed, use `acnegrade run --resume`."
        print(advice, file=sys.stderr, flush=True)
    os.execv(command[0], command)
