import os
import subprocess
import sys
import zipfile

import pytest

from acnegrade.cli.run import snakemake_command
from acnegrade.cli.study import start_project
from acnegrade.errors import UserError
from helpers import ROOT


@pytest.mark.slow
def test_the_wheel_carries_a_workflow_that_runs_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    def acnegrade(*arguments, folder):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "acnegrade", *arguments]
        return subprocess.check_output(
            command, cwd=folder, env=environment, text=True, stderr=subprocess.STDOUT
        )

    acnegrade("init", "my study", folder=tmp_path)
    with (tmp_path / "my study/study.yaml").open("a") as file:
        file.write("study: mine\ncohorts: {demo: {drawing: {subjects: 2, size: 64}}}")
    scan = ["run", "results/mine/cohorts/demo/photos.parquet"]
    assert "--resume" not in acnegrade(*scan, folder=tmp_path / "my study")
    (locks := tmp_path / "my study/.snakemake/locks").mkdir()
    (locks / "0.output.lock").write_text("left by a killed run")
    assert "use `acnegrade run --resume`" in acnegrade(*scan, folder=tmp_path / "my study")
    assert len(list(tmp_path.glob("my study/results/mine/cohorts/demo/drawn/photos/*"))) == 5
    assert "#     max_lesions: 16" in (tmp_path / "my study/defaults.yaml").read_text()
    assert (tmp_path / "site/acnegrade/pipeline/envs/cpu.yaml").exists()
    with pytest.raises(UserError, match=r"study\.yaml: exists already"):
        start_project(tmp_path / "my study")


def test_the_projects_file_comes_before_other_configs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start_project(tmp_path)
    assert snakemake_command(["train", "--configfile=a.yaml", "-n"])[-5:] == [
        "train",
        "--configfile",
        "study.yaml",
        "a.yaml",
        "-n",
    ]
    twice = snakemake_command(["--configfile", "a.yaml", "b.yaml", "--configfile", "c.yaml"])
    assert twice[-5:] == ["--configfile", "study.yaml", "a.yaml", "b.yaml", "c.yaml"]
