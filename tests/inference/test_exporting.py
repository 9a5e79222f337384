"""Exports and probes, on the released toy bundles."""

import json
import shutil
import subprocess
import sys
import tomllib

import numpy as np
import onnx
import pytest
import torch
from released.pinned import HERE, V1, read_csv, read_json, run
from released.test_bundles import assert_same_grades
from typer.testing import CliRunner

from acnegrade import Grader, UserError, runtime
from acnegrade.cli.app import app
from acnegrade.cli.pruning import list_recipe_folders, plan_removal, read_owners
from acnegrade.files import digest, file_sha256
from acnegrade.inference.bundle import Bundle, write_manifest
from acnegrade.inference.exporting import export_bundle
from acnegrade.inference.frozen_fold import FrozenFold, activation_map
from acnegrade.inference.probe import drawn_probe, write_probes
from acnegrade.runtime import Runtime
from acnegrade.store.heads import load_heads, save_heads
from helpers import ROOT

V2 = HERE / "v2"
CPU = Runtime(HERE / "no cache", "cpu", 1)
GRAPH = "folds/0/detector/dense.mean_map.onnx"
IN_THE_SMALL_INSTALL = """
import runpy, sys

lacking = "huggingface_hub matplotlib numcodecs onnx polars pyarrow scipy sklearn snakemake"
lacking += " statsmodels threadpoolctl timm torch torchvision ultralytics zarr"
sys.modules.update(dict.fromkeys(lacking.split()))
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sys.exit(9))
runpy.run_module("acnegrade", run_name="__main__")
"""


def copy_of(name, tmp_path):
    return shutil.copytree(V2 / name, tmp_path / "copy")


def reseal(folder):
    """As if it had been made that way."""
    manifest = read_json(folder / "bundle.json")
    write_manifest(folder, {key: its for key, its in manifest.items() if key != "checksum"})


def add_probe(folder):
    write_probes(drawn_probe(), [FrozenFold(Bundle.open(folder), 0, CPU)], folder)
    reseal(folder)


def in_the_small_install(*arguments):
    command = [sys.executable, "-c", IN_THE_SMALL_INSTALL, *arguments]
    return subprocess.run(command, cwd=V2, capture_output=True, text=True, check=False)


def test_the_small_install_asks_for_the_same_versions_as_the_whole():
    whole, small = (
        tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"]
        for name in (".", "grading-only")
    )
    needed = {*small["dependencies"], *small["optional-dependencies"]["statistics"]}
    assert needed < set(whole["dependencies"])
    assert small["scripts"] == whole["scripts"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ordinal", "lens_grf"])
def test_the_small_install_grades_reviews_and_keeps_a_cache_that_can_forget(name, tmp_path):
    options = ["--table", "visits.csv", "--review", "--out", tmp_path]
    done = in_the_small_install("grade", f"exports/{name}", "new", *options)
    assert done.returncode == 3, done.stderr
    now, then = (read_csv(folder / "grades.csv") for folder in (tmp_path, V2 / "grades" / name))
    for column in ("image", "status", "grade", "count", "flags", "route"):
        assert [row[column] for row in now] == [row[column] for row in then]
    page = (tmp_path / "review/index.html").read_text(encoding="utf-8")
    assert ("Lesion density" if name == "ordinal" else "Class activation") in page

    cache, photo = tmp_path / "cache", file_sha256(V2 / "new/0.jpg")

    def traces():
        return [path for path in cache.rglob("*.*") if photo.encode() in path.read_bytes()]

    stages = sorted(path.relative_to(cache).parts[1] for path in traces())
    assert stages == ["alignments", "grades", "owners", "squares"]
    others = {owner.sha256 for owner in read_owners(cache)} - {photo}
    for entry in list_recipe_folders(cache):
        for step in list(plan_removal(entry, photo.__eq__)):
            step[1]()
    assert not traces()
    assert {owner.sha256 for owner in read_owners(cache)} == others != set()


@pytest.mark.slow
def test_the_small_install_says_what_it_lacks(tmp_path):
    done = in_the_small_install("grade", "bundles/global", "new", "--out", tmp_path)
    assert "needs torch, which is not installed" in done.stderr
    assert "acnegrade export" in done.stderr
    done = in_the_small_install("compare", V1 / "comparison.csv", "--truth", "truth")
    assert "install `./grading-only[statistics]`" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_an_export_shows_the_activation_of_its_bundle():
    original, exported = (
        activation_map(drawn_probe(), Grader.load(V2 / kind / "lens_grf", device="cpu").folds)
        for kind in ("bundles", "exports")
    )
    assert original.any()
    np.testing.assert_allclose(exported, original, atol=0.01 * original.max())


@pytest.mark.slow
def test_the_command_exports_and_replaces_nothing(tmp_path):
    bundle, out = V2 / "bundles/count_rule", tmp_path / "an export"
    assert "Exported" in run("acnegrade", "export", bundle, "--out", out, folder=V2)
    assert len({path.stat().st_mode for path in out.glob("folds/0/detector/*")}) == 1
    [exported], [original] = (
        Grader.load(its, device="cpu").grade(V2 / "new/2.jpg") for its in (out, bundle)
    )
    assert exported.count == original.count > 0
    with pytest.raises(UserError, match="exists already"):
        CliRunner().invoke(app, ["export", str(bundle), "--out", str(out)], catch_exceptions=False)
    with pytest.raises(UserError, match="is an export already"):
        export_bundle(Bundle.open(out), tmp_path / "again", CPU)


@pytest.mark.slow
def test_an_export_is_recalibrated_as_its_bundle_is(tmp_path):
    grades = []
    for kind in ("bundles", "exports"):
        options = ["--photos", "photos", "--out", tmp_path / kind, "--device", "cpu"]
        arguments = ["recalibrate", V2 / kind / "ordinal", "labels.csv", *options]
        run("acnegrade", *arguments, folder=V1 / "study")
        grades += Grader.load(tmp_path / kind, device="cpu").grade(V2 / "new/1.jpg")
    assert Bundle.open(tmp_path / "exports").exported
    assert grades[1].probabilities == pytest.approx(grades[0].probabilities, abs=1e-3)


def test_an_export_keeps_the_lesions_types(tmp_path):
    bundle = copy_of("bundles/ordinal", tmp_path)
    states, _ = load_heads(bundle / "folds/0/detector/dense.safetensors")
    torch.manual_seed(0)
    heads = {n: torch.nn.Linear(len(its["mean"]), 2) for n, its in states.items()}
    save_heads(bundle / "folds/0/detector/dense.types.safetensors", heads, {"types": ["a", "b"]})
    reseal(bundle)
    export_bundle(Bundle.open(bundle), tmp_path / "export", CPU)
    original, exported = (
        Grader.load(its, device="cpu").grade_photos([V2 / "new/2.jpg"])[0].guarded.predictions[0]
        for its in (bundle, tmp_path / "export")
    )
    assert exported.typed_counts == original.typed_counts
    assert sum(exported.typed_counts.values()) == exported.count > 0


@pytest.mark.slow
def test_an_export_in_int8_grades_nearly_alike_in_the_small_install(tmp_path):
    export = tmp_path / "export"
    options = ["--out", export, "--precision", "int8"]
    run("acnegrade", "export", "bundles/lens_grf", *options, folder=V2)
    assert "int8" in Bundle.open(export).config.precisions
    assert "run in int8, but the model was trained" in (export / "model_card.md").read_text()
    graphs = (onnx.load(path).graph for path in export.glob("encoders/*/*.onnx"))
    assert any(node.op_type == "MatMulInteger" for graph in graphs for node in graph.node)
    done = in_the_small_install("grade", export, "new", "--review", "--out", tmp_path)
    assert done.returncode == 3, done.stderr
    now, then = (
        [float(row[n] or 0) for row in read_csv(its / "grades.csv") for n in row if n[:2] == "p_"]
        for its in (tmp_path, V2 / "grades/lens_grf")
    )
    assert now != then
    assert now == pytest.approx(then, abs=0.05)


def test_a_bundle_from_a_machine_with_bf16_grades_on_one_without(tmp_path, monkeypatch, capsys):
    bundle = copy_of("bundles/ordinal", tmp_path)
    manifest = bundle / "bundle.json"
    manifest.write_text(manifest.read_text().replace('"fp32"', '"bf16"'))
    reseal(bundle)
    monkeypatch.setattr(runtime, "_processor_has", lambda _: True)
    add_probe(bundle)
    there = Grader.load(bundle, device="cpu").folds[0].bundle.identity([0])

    monkeypatch.setattr(runtime, "_processor_has", lambda _: False)
    monkeypatch.chdir(V2)
    grader = Grader.load(bundle, device="cpu")
    assert "lacks bf16" in "".join(capsys.readouterr())
    assert_same_grades(grader.grade("new"), read_json(V2 / "grades/ordinal/grades.json"))
    assert grader.folds[0].bundle.identity([0]) != there


def test_a_bundle_fails_its_probe_where_a_library_computes_differently(tmp_path, monkeypatch):
    add_probe(bundle := copy_of("bundles/global", tmp_path))
    assert Bundle.open(bundle).identity([0]) == Bundle.open(V2 / "bundles/global").identity([0])
    Grader.load(bundle, device="cpu")
    monkeypatch.setattr(torch.nn.GELU, "forward", lambda _, values: values)
    with pytest.raises(UserError, match=r"fails its own check.* is off by \d+%, and 1% is allowed"):
        Grader.load(bundle, device="cpu")
    with pytest.raises(UserError, match="fails its own check"):
        Grader(Bundle.open(bundle), Runtime(tmp_path, "cpu", 1)).grade(V2 / "new/0.jpg")


def stored_outside(graph):
    return next(tensor for tensor in graph.initializer if tensor.external_data)


def weights_from_elsewhere(model):
    stored_outside(model.graph).external_data[0].value = "../guards.json"


def a_constant_from_elsewhere_in_a_branch(model):
    tensor = onnx.TensorProto()
    tensor.CopyFrom(stored_outside(model.graph))
    tensor.external_data[0].value = "dense.safetensors"
    constant = onnx.helper.make_node("Constant", [], ["c"], value=tensor)
    branch = onnx.helper.make_graph([constant], "branch", [], [])
    model.graph.node.append(onnx.helper.make_node("If", ["x"], ["y"], then_branch=branch))


def a_custom_operator(model):
    model.graph.node[0].domain = "ai.onnx.contrib"


def an_unknown_operator(model):
    model.graph.node[0].op_type = "Unheard"


def with_a_custom_operator():
    """Appended to a file, it is merged into that file's graph."""
    model = onnx.ModelProto()
    model.graph.node.add(domain="ai.onnx.contrib")
    return model.SerializeToString()


def a_function(model):
    model.functions.add(name="own")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (weights_from_elsewhere, "takes weights from another file, '../guards.json'"),
        (a_constant_from_elsewhere_in_a_branch, "takes weights from another file"),
        (a_custom_operator, "an operator that is not standard ONNX, from 'ai.onnx.contrib'"),
        (an_unknown_operator, "ONNX Runtime cannot run this network"),
        (a_function, "defines functions of its own"),
    ],
)
def test_a_foreign_graph_is_refused_even_if_its_hash_fits(change, cause, tmp_path):
    export = copy_of("exports/ordinal", tmp_path)
    change(model := onnx.load(export / GRAPH, load_external_data=False))
    (export / GRAPH).write_bytes(model.SerializeToString())
    reseal(export)
    with pytest.raises(UserError, match=f"dense.mean_map.onnx: .*{cause}"):
        Grader.load(export)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        (GRAPH, lambda data: data[: len(data) // 2], "damaged, or not an ONNX file"),
        (GRAPH, lambda _: b"<html>Not found</html>", "damaged, or not an ONNX file"),
        # The graph's field number plus 2**29, which a careless parser would take for the graph's.
        (GRAPH, lambda data: data + b"\xba\x80\x80\x80\x10\x00", "damaged, or not an ONNX file"),
        (GRAPH, lambda data: data + with_a_custom_operator(), "not standard ONNX"),
        (GRAPH, lambda _: b"", "cannot run this network"),
        (GRAPH, None, "is missing from the bundle"),
        (f"{GRAPH}.data", lambda data: data[:100], "cannot run this network"),
        (f"{GRAPH}.data", lambda data: bytes(len(data)), "sum of the map is off by"),
    ],
)
def test_a_damaged_export_is_refused_by_its_hash_and_without(name, change, cause, tmp_path):
    file = (export := copy_of("exports/ordinal", tmp_path)) / name
    file.write_bytes(change(file.read_bytes())) if change else file.unlink()
    with pytest.raises(UserError, match=f"{file.name}: .*Copy the bundle again"):
        Grader.load(export)
    reseal(export)
    with pytest.raises(UserError, match=cause):
        Grader.load(export)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 99}, "is newer than this acnegrade reads"),
        ({"format": "another tool's"}, "not an acnegrade `bundle` file"),
        ({"files": {"folds/0/../../../beside": ""}}, "lists a file elsewhere"),
    ],
)
def test_a_foreign_manifest_is_refused(changes, cause, tmp_path):
    file = copy_of("exports/ordinal", tmp_path) / "bundle.json"
    manifest = {key: its for key, its in read_json(file).items() if key != "checksum"} | changes
    file.write_text(json.dumps({**manifest, "checksum": digest(manifest)}))
    with pytest.raises(UserError, match=cause):
        Grader.load(file.parent)
