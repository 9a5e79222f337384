"""Grade acne from facial photos, and evaluate graders honestly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acnegrade.errors import UserError
    from acnegrade.inference.grade import Grade
    from acnegrade.inference.grader import Grader

__version__ = "0.1.0"
__all__ = ["Grade", "Grader", "UserError"]


def __getattr__(name: str) -> object:
    """Imported on first use, since the Snakefile loads this package with few libraries at hand."""
    if name not in __all__:
        raise AttributeError(f"module 'acnegrade' has no attribute {name!r}")
    module = "errors" if name == "UserError" else "inference.grader"
    return getattr(import_module(f"acnegrade.{module}"), name)
