import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from acnegrade.report.sections import checklist
from acnegrade.store.tables import read_table
from helpers import HAYASHI

BROWSER = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FOLD = '<details class="fold">'
PROBE = """<script>onload = () => {
  document.querySelectorAll("details").forEach(folded => folded.open = true);
  document.body.dataset.found = [
    document.documentElement.scrollWidth - innerWidth > 0,
    [...document.images].filter(image => image.naturalWidth > 0).length,
    [...document.links].every(link => document.querySelector(link.hash)),
  ];
}</script>"""


@pytest.mark.skipif(not (BROWSER or os.getenv("ACNEGRADE_TEST_BROWSER")), reason="needs Chromium")
def test_alone_in_a_narrow_browser_it_shows_every_figure_fits_and_prints_unfolded(first, tmp_path):
    assert BROWSER, "Install Chromium or Chrome."
    (tmp_path / "alone.html").write_text(first.report + PROBE, encoding="utf-8")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path / 'profile'}"]
    command = [
        BROWSER,
        *flags,
        "--window-size=500,800",
        "--dump-dom",
        (tmp_path / "alone.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    figures = len(list(first.results.glob("report/figures/*.svg")))
    assert figures > 5
    assert re.search('data-found="(.*?)"', page)[1] == f"false,{figures},true"

    (tmp_path / "alone.html").write_text(first.report, encoding="utf-8")
    command[-2] = f"--print-to-pdf={tmp_path / 'printed.pdf'}"
    subprocess.run(command, capture_output=True, check=True, timeout=120)
    # With its sections folded, it would fill two pages.
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "printed.pdf").read_bytes())) > 10


def test_it_starts_with_the_model_that_validation_chose_and_its_warnings(first):
    statistics = json.loads(first.statistics)
    accuracy = {
        split: {
            name: its["metrics"]["accuracy"]["value"]
            for name, its in statistics[split]["models"].items()
        }
        for split in ("validation", "test")
    }
    del accuracy["validation"]["lens_grf_oracle"]
    leader = max(accuracy["validation"], key=accuracy["validation"].get)
    top = first.report.partition(FOLD)[0]
    assert f"“{leader}” gives the reference grade for {accuracy['test'][leader]:.1%} of 8" in top
    truth = {row["image"]: HAYASHI.grades.index(row["grade"]) for row in first.rows}
    answers = read_table(first.results / "guards/clinic/predictions.parquet", "predictions")
    routes = [
        row["route"]
        for row in answers
        if row["model"] == leader and truth[row["photo"]] < 2 and "s014" not in row["photo"]
    ]
    referred = len(routes) - routes.count("skin_care")
    assert re.search(f"of milder grades</dt><dd>\\d+%<small>{referred} of {len(routes)} ph", top)
    assert (top.count("<img"), top.count("<table")) == (2, 0)
    assert "share a face: 4 ids" in top.partition("<details>")[0]
    assert "subject or duplicate was trained on: 1." in top


def test_a_note_on_the_cohort_is_repeated_as_text(first):
    assert "<li>About clinic: Shrunk to &lt;1 MP.</li>" in first.report.partition(FOLD)[0]
    card = (first.results / "bundles/best/model_card.md").read_text(encoding="utf-8")
    assert r"Shrunk to \<1 MP." in card


def test_what_is_made_to_be_shared_names_no_photo_subject_or_path(first):
    patterns = ["report.html", "report/**/*.*", "statistics/**/*.json", "bundles/**/*.*"]
    shared = [
        path for pattern in patterns for path in first.results.glob(pattern) if path.is_file()
    ]
    secrets = rb"\bs0\d\d(_|\b(?![+/]))|my data|Anna.{1,6}s study|labels\.csv"
    texts = (path for path in shared if path.suffix not in (".pdf", ".safetensors"))
    assert len(shared) > 100
    assert [path.name for path in texts if re.search(secrets, path.read_bytes())] == []
    private = (first.results / "private/private.html").read_text(encoding="utf-8")
    assert all(word in private for word in ("PRIVATE", "s014_", "my data"))


def test_a_density_map_is_judged_by_its_peaks_and_not_by_ap50(first):
    with (first.results / "report/tables/clinic_detectors.csv").open() as file:
        ap50 = {row["Detector"]: row["AP50, test"] for row in csv.DictReader(file)}
    assert ap50["density"] == "" != ap50["yolo"]
    assert not re.search(r"detector density[^<]*AP50", first.report)
    peaks = json.loads(first.statistics)["peaks"]["density"]
    card = (first.results / "bundles/best/model_card.md").read_text(encoding="utf-8")
    assert f"Of the peaks of its map, {peaks['hits'] / peaks['all']:.0%} lie on a lesion" in card


def test_each_model_that_counts_by_a_detector_is_tried_on_grafts_marked_as_synthetic(first):
    with (first.results / "report/tables/clinic_responsiveness_count.csv").open() as file:
        rows = {row["Model"]: row["Data"] for row in csv.DictReader(file)}
    assert rows == dict.fromkeys(["count_rule", "lens_grf", "best", "cg_haf"], "synthetic")
    card = (first.results / "report/clinic_model_card.md").read_text(encoding="utf-8")
    assert ("of grafted lesions" in card) != card.startswith("# Model card: global")


def test_every_table_is_also_a_file_with_unrounded_figures(first):
    tables = first.results / "report/tables"
    assert (
        len(list(tables.glob("*.csv")))
        == len(list(tables.glob("*.tex")))
        == first.report.count("<table") + first.report.count('<dl class="key">')
    )
    with (tables / "clinic_results.csv").open() as file:
        row = next(csv.DictReader(file))
    metrics = json.loads(first.statistics)["test"]["models"][row["Model"]]["metrics"]
    assert [float(row[f"Accuracy, %{end}"]) for end in ("", ", low", ", high")] == [
        100 * metrics["accuracy"][k] for k in ("value", "low", "high")
    ]
    # Four subjects are too few for an interval of kappa.
    assert (float(row["Kappa"]), row["Kappa, low"]) == (metrics["kappa"]["value"], "")


@pytest.mark.parametrize(("kind", "tag"), [("Table", "<table"), ("Figure", "<figure")])
def test_captions_are_numbered_in_order(first, kind, tag):
    numbers = re.findall(rf">{kind} (\d+)\.</strong>", first.report)
    assert list(map(int, numbers)) == list(range(1, first.report.count(tag) + 1)) != []


def test_no_table_has_only_one_row(first):
    tables = re.findall("(?s)</thead>.*?</table>", first.report)
    assert min(table.count("<tr") for table in tables) > 1


def test_the_card_gives_the_data_the_baseline_and_the_weak_points(first):
    card = (first.results / "bundles/best/model_card.md").read_text(encoding="utf-8")
    commonest = max(map(sum, json.loads(first.statistics)["test"]["models"]["best"]["confusion"]))
    assert "The data are the cohort clinic. Its source is not stated." in card
    assert re.search(rf"always saying [\w ]+ gives {commonest / 8:.1%}", card)
    assert "Grades with fewer than 10 test photos" in card


def test_the_flow_accounts_for_every_photo(first):
    with (first.results / "report/tables/clinic_flow.csv").open() as file:
        flow = {row["Step"]: (row["Photos"], row["Subjects"]) for row in csv.DictReader(file)}
    everyone = {row["subject"] for row in first.rows}
    tested = {row["subject"] for row in first.rows if row["split"] == "test"}
    assert flow["Listed"] == flow["Used"] == ("30", str(len(everyone)))
    assert flow["Not tested: it is in no test split"] == ("21", str(len(everyone - tested)))
    assert flow["Not tested: it is leaked (altered copies were not looked for)"] == ("1", "1")
    assert flow["Tested"] == ("8", str(len(tested) - 1))


def test_every_place_that_the_checklists_name_is_in_a_full_report(first):
    items = yaml.safe_load(Path(checklist.__file__).with_suffix(".yaml").read_text("utf-8"))
    keys = {key for its in items.values() for i in its["items"].values() for key in i.get("in", ())}
    tables = {path.stem for path in first.results.glob("report/tables/*.csv")}
    lacking = {k for k in keys if f"<h2>{k}" not in first.report and f"clinic_{k}" not in tables}
    assert lacking <= {"Another cohort", "Agreement between raters", "Ablations", "stress"}


def test_the_methods_tell_what_ran(first):
    methods = (first.results / "report/clinic_methods.txt").read_text(encoding="utf-8")
    for fact in (
        "Of 30 listed photos",
        "local test_vit weights",
        "each of 2 seeds",
        "200 bootstrap",
    ):
        assert fact in methods
