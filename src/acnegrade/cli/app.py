"""The `acnegrade` command."""

import atexit
import gc
import logging
import sys
from typing import Annotated

import typer

from acnegrade import __version__
from acnegrade.cli import (
    audit_stages,
    bundle_stages,
    feature_stages,
    input_stages,
    model_stages,
    result_stages,
)
from acnegrade.cli.audit import audit
from acnegrade.cli.check import check
from acnegrade.cli.compare import compare
from acnegrade.cli.grade import grade, recalibrate
from acnegrade.cli.options import stage_options
from acnegrade.cli.register import register
from acnegrade.errors import PREFIX, UserError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
stage = typer.Typer(callback=stage_options, no_args_is_help=True)
for module in (
    input_stages,
    audit_stages,
    feature_stages,
    model_stages,
    bundle_stages,
    result_stages,
):
    stage.add_typer(module.app)
for command in (check, audit, register, compare, grade, recalibrate):
    app.command()(command)
app.add_typer(stage, name="stage")


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Grade acne from facial photos, and evaluate graders honestly."""


def main() -> None:
    # Importing torch makes a million objects. Searching them for garbage, on the way in and again
    # on the way out, takes a quarter of a short job's time.
    gc.set_threshold(200_000, 50, 100)
    atexit.register(gc.freeze)
    log = logging.getLogger("acnegrade")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        app(prog_name="acnegrade")
    except UserError as error:
        sys.exit(f"{PREFIX}{error}")
    except OSError as error:
        if error.strerror is None:
            raise
        sys.exit(f"{PREFIX}{error.filename or 'A file operation failed'}: {error.strerror}.")
