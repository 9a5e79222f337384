import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from typer.core import TyperOption
from typer.testing import CliRunner

from acnegrade.cli.app import COMMANDS, app, load_command
from clinic import Clinic
from helpers import a_face, save_photo, voc


def acnegrade(folder, *arguments):
    command = [sys.executable, "-m", "acnegrade", *arguments]
    run = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert "Traceback" not in run.stderr
    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_check_lists_all_problems_at_once_and_writes_nothing(tmp_path):
    clinic = Clinic(tmp_path)
    gone = "".join(f"gone{number},Mild,1\n" for number in range(30))
    clinic.write("t.csv", "image,grade,count\na,Mlid,x\nb,Mild,1\nc,Mild,1\n" + gone)
    clinic.write("photos/b.png", (tmp_path / "photos/b.png").read_bytes()[:500])
    clinic.write("boxes/c.xml", voc([("spot", 90, 90, 99, 99)]))
    before = contents(tmp_path)
    run = acnegrade(tmp_path, "check", "t.csv", "--photos", "photos", "--boxes", "boxes")
    assert run.returncode == 1
    for part in ["row 2: the grade", "row 2: the count", "b.png: unreadable", "row 34", "c.xml, o"]:
        assert part in run.stdout
    assert run.stdout.endswith("33 photos listed, 34 problems.\n")
    assert contents(tmp_path) == before


def test_check_prints_the_table_as_understood_and_can_read_that_again(tmp_path):
    clinic = Clinic(tmp_path)
    clinic.write(
        "t.csv", "Study\nFile;GRADE;subject;note\nA;4.0;0870;=1+1\nb.PNG;0;é;\n".encode("utf-16")
    )
    options = ["--photos", "photos", "--scale", "IGA", "--print"]
    run = acnegrade(tmp_path, "check", "t.csv", *options, "--column", "image=File")
    assert run.returncode == 0
    assert list(csv.reader(io.StringIO(run.stdout))) == [
        ["image", "grade", "subject", "note"],
        ["a.png", "Severe", "0870", "'=1+1"],
        ["b.png", "Clear", "é", ""],
    ]
    assert "1 not listed, and not used: c.png" in run.stderr
    clinic.write("again.csv", run.stdout)
    assert acnegrade(tmp_path, "check", "again.csv", *options).stdout == run.stdout


def test_check_takes_several_image_columns_and_no_other_key_twice(tmp_path):
    Clinic(tmp_path).write("t.csv", "subject,Left,Front,grade\nP1,a,b,Mild\n")
    options = ["check", "t.csv", "--photos", "photos", "--print"]
    run = acnegrade(tmp_path, *options, "--column", "image=Left", "--column", "Image=Front")
    assert run.stdout == "image,grade,subject,view\na.png,Mild,P1,Left\nb.png,Mild,P1,Front\n"
    run = acnegrade(tmp_path, *options, "--column", "grade=Left", "--column", "grade=Front")
    assert run.returncode == 2
    assert "`grade` is given as Left and as Front" in run.stderr
    run = acnegrade(tmp_path, *options, "--column", "image=Left", "--column", "image=Frnt")
    assert "It is given as the column for `image`" in run.stderr


def test_a_bare_check_checks_the_study_in_its_folder(tmp_path):
    clinic = Clinic(tmp_path)
    assert acnegrade(tmp_path, "check").returncode == 2
    clinic.write("t.csv", "image,grade\na,Clear\n")
    clinic.write("study.yaml", "cohorts: {own: {folder: photos, table: t.csv, scale: iga}}")
    assert acnegrade(tmp_path, "check").stdout.endswith("t.csv: 1 photo listed, no problems.\n")
    clinic.write("t.csv", "image,grade\na,Clear\ngone,Clear\n")
    clinic.write("extra.yaml", "cohorts: {own: {allow_missing_photos: true}}")
    run = acnegrade(tmp_path, "check", "--configfile", "extra.yaml")
    assert run.stdout.endswith("t.csv: 2 photos listed, no problems.\n")


def test_no_option_of_any_command_takes_two_values_in_silence():
    commands = {(name,): load_command(name) for name in COMMANDS if name != "cache"}
    commands |= {("cache", name): each for name, each in load_command("cache").commands.items()}
    refused = set()
    for words, command in commands.items():
        for option in command.params:
            if isinstance(option, TyperOption) and not (option.is_flag or option.multiple):
                flag = option.opts[0]
                twice = [flag, *"0" * option.nargs, flag, *"1" * option.nargs]
                result = CliRunner().invoke(app, [*words, *twice])
                assert (result.exit_code, "Give it once" in result.output) == (2, True), twice
                refused.add(flag)
    assert refused >= {"--boxes", "--photos", "--out", "--cohort"}
    same = CliRunner().invoke(app, ["cache", "info", "--cache", "none", "--cache=none"])
    assert "none: holds no cache" in str(same.exception)


@pytest.mark.parametrize(
    ("commands", "lacking"),
    [
        (["run", "stage"], "numpy"),
        (COMMANDS, "matplotlib onnx polars pyarrow scipy sklearn snakemake torch zarr"),
    ],
)
def test_help_needs_no_heavy_library(commands, lacking):
    script = f"""
import sys
sys.modules.update(dict.fromkeys({lacking.split()}))
from acnegrade.cli.app import app
for words in [[], *([name] for name in {list(commands)})]:
    assert app([*words, "--help"], standalone_mode=False) == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_audit_finds_every_kind_of_copy_with_the_real_encoder(tmp_path):
    changes = {
        "recompressed.webp": lambda image: image,
        "resized.jpg": lambda image: image.resize((250, 250)),
        "cropped.jpg": lambda image: image.crop((30, 40, 330, 380)),
        "flipped.jpg": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
        "turned.jpg": lambda image: image.transpose(Image.Transpose.ROTATE_90),
        "rotated.jpg": lambda image: image.rotate(12, Image.Resampling.BICUBIC),
    }
    for seed in range(16):
        save_photo(tmp_path / f"ours/{seed}.png", a_face(seed, tone=seed % 10))
    for seed, (name, change) in enumerate(changes.items()):
        copy = change(Image.fromarray(a_face(seed, tone=seed)))
        save_photo(tmp_path / "theirs" / name, np.asarray(copy), quality=90)
    save_photo(tmp_path / "theirs/same.png", a_face(9, tone=9))
    (tmp_path / "theirs/broken.jpg").write_text("no")
    run = acnegrade(tmp_path, "audit", "ours", "theirs", "./ours", "--out", "out")
    assert run.returncode == 0
    assert "Not searched: theirs/broken.jpg" in run.stdout
    with (tmp_path / "out/duplicates.csv").open() as file:
        pairs = {(row["first"], row["second"]): row["kind"] for row in csv.DictReader(file)}
    assert pairs.pop(("ours/9.png", "theirs/same.png")) == "exact"
    assert pairs.keys() == {(f"ours/{n}.png", f"theirs/{name}") for n, name in enumerate(changes)}


def test_register_answers_in_json_and_draws_the_fit(tmp_path):
    save_photo(tmp_path / "photo.png", a_face(0))
    save_photo(tmp_path / "crop.png", a_face(0)[100:300, 60:280])
    save_photo(tmp_path / "blank.png", np.zeros((99, 99, 3), np.uint8))
    run = acnegrade(tmp_path, "register", "crop.png", "photo.png", "--json", "--picture", "fit.png")
    fit = json.loads(run.stdout)
    assert (fit["accepted"], fit["reason"]) == (True, None)
    np.testing.assert_allclose(fit["homography"], [[1, 0, 60], [0, 1, 100], [0, 0, 1]], atol=0.2)
    assert (tmp_path / "fit.png").stat().st_size > 10_000
    run = acnegrade(tmp_path, "register", "blank.png", "photo.png", "--json", "--strict")
    assert (run.returncode, json.loads(run.stdout)["homography"]) == (3, None)
