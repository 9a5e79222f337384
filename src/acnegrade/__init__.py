"""Grade acne from facial photos, and evaluate graders honestly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acnegrade.api.functions import endpoints, evaluate
    from acnegrade.api.results import to_frame
    from acnegrade.errors import UserError
    from acnegrade.inference.grade import Grade
    from acnegrade.inference.grader import Grader

__version__ = "0.1.0"
__all__ = ["Grade", "Grader", "UserError", "endpoints", "evaluate", "to_frame"]
_MODULES = {
    "Grade": "inference.grade",
    "Grader": "inference.grader",
    "UserError": "errors",
    "endpoints": "api.functions",
    "evaluate": "api.functions",
    "to_frame": "api.results",
}


def __getattr__(name: str) -> object:
    """Imported on first use, since the Snakefile loads this package with few libraries at hand."""
    if name not in __all__:
        raise AttributeError(f"module 'acnegrade' has no attribute {name!r}")
    return getattr(import_module(f"acnegrade.{_MODULES[name]}"), name)
