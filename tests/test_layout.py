"""The top level of the repository, and the libraries that the pipeline is built on."""

import tomllib

import pytest
from packaging.requirements import Requirement

from helpers import ROOT

FILES = ["Snakefile", "config.yaml", "README.md", "results/README.md"]
FOLDERS = ["rules", "envs", "src", "tests"]
LIBRARIES = "snakemake torch timm ultralytics zarr numcodecs pyarrow polars scikit-learn opencv"


def test_the_top_level_is_whole():
    assert [name for name in FILES if not (ROOT / name).is_file()] == []
    assert [name for name in FOLDERS if not (ROOT / name).is_dir()] == []


@pytest.mark.parametrize("library", LIBRARIES.split())
def test_a_core_library_is_required(library):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names = [Requirement(line).name for line in project["dependencies"]]
    assert any(name == library or name.startswith(f"{library}-") for name in names)
