import subprocess
import sys

import pytest

from acnegrade.errors import UserError
from acnegrade.settings import read_settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device: cpu\n\ndevice: cpu\n", "lines 1 and 3: the key `device`"),
        ("cohorts:\n  a: {scale: iga}\n  A: {folder: x}\n", "lines 2 and 3: the key `A`"),
        ("guards:\n- route: a\n  'route': b\n", "lines 2 and 3: the key `route`"),
        ('{\n\t"a": 1,\n\t"a": 2\n}', "lines 2 and 3: the key `a`"),
    ],
)
def test_a_repeated_key_is_refused_with_its_lines(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(UserError, match=rf"c\.yaml, {message} is given twice"):
        read_settings(tmp_path / "c.yaml")


def test_merged_keys_may_be_overridden_and_two_spellings_may_agree(tmp_path):
    text = "a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}\nc: {Mole: null, mole: null}\n"
    (tmp_path / "c.yaml").write_text(text)
    assert read_settings(tmp_path / "c.yaml")["b"] == {"x": 1, "y": 3}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("study.yaml", []),
        ("c.yaml", ["--configfile", "c.yaml"]),
        ("c.yaml", ["--config", "file=c.yaml"]),
    ],
)
def test_the_workflow_refuses_a_repeated_key_however_the_file_is_given(tmp_path, name, options):
    (tmp_path / name).write_text("device: cuda\ndevice: cpu\n")
    command = [sys.executable, "-m", "acnegrade", "run", "--dry-run", *options]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 1
    assert f"{name}, lines 1 and 2: the key `device` is given twice" in run.stdout + run.stderr
