"""Where the workflow's own files lie: in the installed package, or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent

PIPELINE = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
PROJECT_FILE = "study.yaml"  # a project's settings
