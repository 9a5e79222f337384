import shutil
from types import SimpleNamespace

import pytest

from project import Project


@pytest.fixture
def fresh(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """A cold run of everything, and what it gave."""
    project = Project(tmp_path_factory.mktemp("project") / "Anna's study")
    run = project.run()
    kept = shutil.copytree(project.folder, project.folder.with_name("as first run"))
    return SimpleNamespace(
        kept=kept,
        results=kept / "results/tiny",
        photos=kept / "my data/photos",
        project=project,
        run=run,
        rows=project.rows(),
        predictions={model: project.predictions(model) for model in project.config["run"]},
        report=(project.results / "report.html").read_text(encoding="utf-8"),
        statistics=(project.results / "statistics/clinic/models.json").read_text(),
        detector=(project.results / "detectors/clinic/yolo/0/model.pt").read_bytes(),
    )


@pytest.fixture
def project(first):
    """That same project. Each test makes its own change and brings `train` up to date again, so
    the tests pass alone and in any order."""
    return first.project
