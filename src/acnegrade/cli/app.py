"""The `acnegrade` command, which imports only the module of the subcommand that is called.

So `--help` is quick, and threads are limited before NumPy loads. Those modules load in the
grading-only install: a subcommand that needs more, such as torch or SciPy, imports it when called.
"""

import atexit
import errno
import gc
import io
import logging
import signal
import sys
from copy import copy
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, Any

from typer import BadParameter, Exit, Option, Typer
from typer.core import TyperCommand, TyperGroup, TyperOption
from typer.main import get_command

from acnegrade import __version__
from acnegrade.errors import PREFIX, UserError
from acnegrade.runtime import limit_threads

# The module of this package that has each subcommand's function, and its line in `--help`.
COMMANDS = {
    "init": ("study", "Start a study from your files."),
    "run": ("run", "Run a study."),
    "doctor": ("doctor", "Check conda, the config, the device, weights and disk."),
    "check": ("study", "List all problems of a cohort's files."),
    "audit": ("cohort", "Find copies of photos, in and across folders."),
    "register": ("cohort", "Find a crop's place on its photo."),
    "draft": ("cohort", "Pick photos to box, and export them with a model's boxes."),
    "compare": ("statistics", "Score any tools' grades against the truth."),
    "grade": ("grade", "Grade new photos, for research: it is no diagnosis."),
    "review": ("review", "Check and correct a folder's grades in your browser."),
    "evaluate": ("statistics", "Test a bundle on your own graded photos."),
    "adapt": ("sites", "Teach a bundle's shift monitor your camera."),
    "recalibrate": ("sites", "Refit a bundle's last step to your own graded photos."),
    "finetune": ("sites", "Go on training a bundle on your own labels or corrections."),
    "export": ("grade", "Write a bundle whose networks are ONNX."),
    "endpoints": ("statistics", "Give a treatment study's endpoints, by arm."),
    "stage": ("run", "Run one job of the workflow."),
    "cache": ("upkeep", "Look after the cache."),
}
SUBCOMMANDS = {"cache": ("info", "verify", "prune", "forget")}
PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}
IN_THE_SMALL_INSTALL = (
    "The grading-only install has just what `grade` needs. For the commands that score grades or "
    "refit a bundle, install `./grading-only[statistics]`. For the others, such as `export`, "
    "install the whole of acnegrade, in an environment of its own."
)


class LazyGroup(TyperGroup):
    """Lists every subcommand, and loads the one that is called."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, (_, summary) in COMMANDS.items():
            self.commands[name] = TyperCommand(name, help=summary)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, _, rest = super().resolve_command(ctx, args)
        return name, name and load_command(name), rest


class StrictCommand(TyperCommand):
    """Refuses two values for an option that takes one. Typer would let the last one win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        probe = copy(self)
        probe.params = list(map(copy, self.params))
        options = (param for param in probe.params if isinstance(param, TyperOption))
        single = [option for option in options if not (option.multiple or option.is_flag)]
        for option in single:
            option.multiple = True
        given = probe.make_parser(ctx).parse_args(list(args))[0]
        for option in single:
            values = given.get(str(option.name))
            if isinstance(values, list) and len(set(values)) > 1:
                advice = f"it is given as {' and as '.join(map(str, values))}. Give it once."
                raise BadParameter(advice, ctx, option)
        return super().parse_args(ctx, args)


def load_command(name: str) -> Any:
    """Import a subcommand's module, and make the command from its function."""
    module, summary = COMMANDS[name]
    if module != "run":  # each job of a study has its own number of threads
        limit_threads()
    functions = vars(import_module(f"acnegrade.cli.{module}"))
    typer = Typer(
        name=name, help=summary, add_completion=False, no_args_is_help=True, rich_markup_mode=None
    )
    settings = PASS_THROUGH if name == "run" else None
    for function in SUBCOMMANDS.get(name, [name]):
        typer.command(cls=StrictCommand, context_settings=settings)(functions[function])
    return get_command(typer)


app = Typer(
    cls=LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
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
