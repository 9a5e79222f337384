"""Runs the command line, as `python -m acnegrade` or by this file's path.

Jobs use the path, so a conda environment runs this very code without having it installed. Putting
the package's parent on PYTHONPATH would do that too, but it can expose another environment's
libraries.
"""

import importlib.util
import sys
from pathlib import Path

if not __package__:
    spec = importlib.util.spec_from_file_location(
        "acnegrade", Path(__file__).with_name("__init__.py")
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["acnegrade"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["acnegrade"])

if __name__ == "__main__":
    from acnegrade.cli.app import main

    main()
