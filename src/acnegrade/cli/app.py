"""The `acnegrade` command."""

import atexit
import errno
import gc
import io
import logging
import signal
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from acnegrade import __version__
from acnegrade.cli.cohort import audit, draft, register
from acnegrade.cli.evaluate import compare, endpoints, evaluate
from acnegrade.cli.grade import adapt, export, grade, recalibrate
from acnegrade.cli.options import Command
from acnegrade.cli.study import PASS_THROUGH, check, init, run, stage
from acnegrade.cli.upkeep import doctor, forget, info, prune, verify
from acnegrade.errors import PREFIX, UserError

IN_THE_SMALL_INSTALL = (
    "The grading-only install has just what `grade` needs. For the commands that score grades or "
    "refit a bundle, install `./grading-only[statistics]`. For the others, such as `export`, "
    "install the whole of acnegrade, in an environment of its own."
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    init,
    run,
    doctor,
    check,
    audit,
    register,
    draft,
    compare,
    grade,
    evaluate,
    adapt,
    recalibrate,
    export,
    endpoints,
    stage,
):
    app.command(cls=Command, context_settings=PASS_THROUGH if command is run else None)(command)
cache_app = typer.Typer(no_args_is_help=True, help="Look after the cache.")
for upkeep in (info, verify, prune, forget):
    cache_app.command(cls=Command)(upkeep)
app.add_typer(cache_app, name="cache")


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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a name's letters
    # So that a command that is told to stop clears its unfinished work away, as on Ctrl+C.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    log = logging.getLogger("acnegrade")
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    try:
        app(prog_name="acnegrade")
    except UserError as error:
        sys.exit(f"{PREFIX}{error}")
    except ModuleNotFoundError as error:
        if find_spec("torch"):
            raise
        sys.exit(f"{PREFIX}this needs the library `{error.name}`. {IN_THE_SMALL_INSTALL}")
    except OSError as error:
        if error.strerror is None:
            raise
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        advice = " Free some space, and run again: finished work is kept." * full
        sys.exit(
            f"{PREFIX}{error.filename or 'A file operation failed'}: {error.strerror}.{advice}"
        )
