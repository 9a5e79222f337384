"""Every released table, array store, set of heads and record reads as it did."""

import json
import shutil

import pytest
from released.pinned import (
    HERE,
    RELEASES,
    V0_1_0,
    V1,
    cut_to,
    fingerprint,
    read_csv,
    read_json,
    run,
)

from acnegrade.cohorts.photos import Photo, read_photos
from acnegrade.files import file_sha256
from acnegrade.store.arrays import Arrays
from acnegrade.store.heads import load_heads
from acnegrade.store.records import read_record
from acnegrade.store.tables import read_facts, read_table
from acnegrade.versions import FORMATS


def without_corrected(values):
    """Release 0.1.0 marked the photos whose cache keys differed, and readers drop that mark."""
    return {key: value for key, value in values.items() if key != "corrected"}


STORES = {
    release / "results" / name: pinned
    for release in RELEASES
    if (release / "results.json").exists()
    for name, pinned in read_json(release / "results.json").items()
}
RECORDS = {
    path: record
    for release in RELEASES
    for path in sorted(release.rglob("*.json"))
    if isinstance(record := json.loads(path.read_bytes(), object_hook=without_corrected), dict)
    and "format_version" in record
}
RESAMPLED = ("low", "high", "p_bootstrap", "p_bootstrap_holm")


def name_of(path):
    return path.relative_to(HERE).as_posix()


def stores(suffix):
    paths = [path for path in STORES if path.suffix == suffix]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=name_of)


def assert_holds(values, pinned):
    """A reader may add to what an older file holds, and may call it by a newer version."""
    pinned = {key: value for key, value in pinned.items() if key != "format_version"}
    assert cut_to(values, pinned) == pinned


def test_every_version_of_every_format_has_a_fixture():
    stamps = [*RECORDS.values(), *(pinned["facts"] for pinned in STORES.values())]
    found = {(stamp["format"], stamp["format_version"]) for stamp in stamps}
    for release in RELEASES:
        found |= {("cache", int(path.name[1:])) for path in release.glob("cache/v*")}
        for path in release.glob("*/corrections.jsonl"):
            line = json.loads(path.read_bytes().splitlines()[0])
            found.add((line["format"], line["format_version"]))
        for path in release.glob("grades/*/grades.csv"):
            found.add(("grades", int(read_csv(path)[0]["format_version"])))
    wanted = {(name, n + 1) for name, newest in FORMATS.items() for n in range(newest)}
    assert found == wanted, "See tests/released/README.md."


@stores(".parquet")
def test_a_table_gives_its_rows(path):
    facts, parts = STORES[path]["facts"], STORES[path]["parts"]
    rows, parts = read_table(path, facts["format"]), without_corrected(parts)
    assert {name: fingerprint([row[name] for row in rows]) for name in parts} == parts
    assert_holds(read_facts(path, facts["format"]), facts)


def test_the_photos_and_crops_of_a_study_open_without_the_mark_of_corrected_ones():
    cohort = V0_1_0 / "results/cohorts/clinic"
    photos = {photo.photo: photo for photo in read_photos(cohort / "photos.parquet")}
    assert photos["deep.png"].sha256 == file_sha256(V0_1_0 / "deep.png")
    [crop] = read_record(cohort / "intake.json", "intake")["crops"]["second"].values()
    assert Photo(**crop).width == 184


@stores(".zarr")
def test_a_store_gives_its_arrays(path):
    facts, parts = STORES[path]["facts"], STORES[path]["parts"]
    store = Arrays(path, facts["format"])
    assert {name: fingerprint(store.many(name, facts["photos"])) for name in parts} == parts
    assert_holds(store.facts, facts)


@stores(".safetensors")
def test_heads_give_their_weights(path):
    states, settings = load_heads(path)
    found = {
        f"{seed}/{name}": fingerprint(tensor.numpy())
        for seed, state in states.items()
        for name, tensor in state.items()
    }
    assert found == STORES[path]["parts"]
    assert_holds(settings, STORES[path]["facts"]["job"])


@pytest.mark.parametrize("kind", sorted({record["format"] for record in RECORDS.values()}))
def test_a_record_gives_its_values(kind):
    for path, pinned in RECORDS.items():
        if pinned["format"] == kind:
            assert_holds(read_record(path, kind), pinned)


def test_a_comparison_gives_its_figures(tmp_path):
    """The intervals of the first two releases were too narrow and too wide, and are corrected."""

    def rounded(text, without=()):
        return json.loads(
            text,
            parse_float=lambda number: round(float(number), 8),
            object_hook=lambda its: {key: its[key] for key in its if key not in without},
        )

    shutil.copy(V1 / "comparison.csv", tmp_path)
    options = ["--truth", "truth", "--scale", "hayashi", "--resamples", "100", "--json"]
    printed = run("acnegrade", "compare", "comparison.csv", *options, folder=tmp_path)
    for release, without in ((V1, RESAMPLED), (HERE / "v2", RESAMPLED), (HERE / "v3", ())):
        pinned = (release / "comparison.json").read_text(encoding="utf-8")
        assert_holds(rounded(printed, without), rounded(pinned, without))
