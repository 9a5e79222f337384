"""From a reader's click to the endpoints, and all that must not lose or leak a correction."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from released.pinned import HERE, read_csv
from sklearn.metrics import cohen_kappa_score
from typer.testing import CliRunner

import acnegrade
from acnegrade import UserError
from acnegrade.boxes import Boxes
from acnegrade.cli.app import app
from acnegrade.files import file_sha256
from acnegrade.inference import grader
from acnegrade.inference.corrections import read_reviewed_labels
from acnegrade.inference.graded_folder import GradedFolder
from acnegrade.methods.prediction import Prediction
from acnegrade.report.review_server import ReviewedFolder, create_app
from acnegrade.report.reviewed_tables import update_tables
from acnegrade.store import output_folder

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
EVIL = "</script><img src=x onerror=alert(1)>"
# The model counts 2, 19, 53 and 40 lesions, and these rules defer the second and the third.
GRADE = "grade bundle photos --table table.csv --routing rules.yaml --device cpu --out graded"
TABLE = f"""image,subject,visit,arm,Reviewed by
2.jpg,a,Baseline,gel,nurse
0.jpg,a,Week 12,gel,nurse
3.jpg,{EVIL},Baseline,vehicle,nurse
1.jpg,{EVIL},Week 12,vehicle,nurse
"""
GRADES = ["Mild", "Moderate", "Severe", "Very severe"]


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    shutil.copytree(HERE / "v2/new", folder / "photos", ignore=shutil.ignore_patterns("[!0-3]*"))
    shutil.copytree(HERE / "v2/exports/ordinal", folder / "bundle")
    (folder / "table.csv").write_text(TABLE)
    (folder / "rules.yaml").write_text("widest_set: 1")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(grader, "check_probes", lambda _: None)
        command(f"{GRADE} --review")
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(clinic, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(clinic, tmp_path / "clinic"))
    monkeypatch.setattr(ReviewedFolder, "update_soon", lambda _: None)


class Tab:
    """What the page sends, to a server of its own."""

    def __init__(self, query="reader=Ana", **options):
        self.query, self.bundle = query, GradedFolder.read(Path("graded")).bundle
        self.client = create_app(ReviewedFolder(Path("graded")), "token", **options).test_client()

    def get(self, path="", **options):
        return self.client.get(f"/token/{path}?{self.query}", **options)

    def send(self, action, photo=0, headers=None, **details):
        body = {"action": action, "sha256": hash_of(photo), "bundle": self.bundle, **details}
        return self.client.post(f"/token/actions?{self.query}", json=body, headers=headers)

    def act(self, *arguments, **details):
        response = self.send(*arguments, **details)
        assert response.status_code == 200, response.text
        return response.json["reading"]


def hash_of(photo):
    return file_sha256(HERE / f"v2/new/{photo}.jpg")


def column(name, table="visits"):
    update_tables(Path("graded"))
    return [row[name] for row in read_csv(Path(f"graded/{table}.csv"))]


def changes(measure, table="graded"):
    rows = (row for row in acnegrade.endpoints(table)["change"] if row["measure"] == measure)
    return {row["arm"]: row["change"]["mean"] for row in rows if row["change"]["mean"] is not None}


def lines():
    return list(map(json.loads, Path("graded/corrections.jsonl").read_text().splitlines()))


@pytest.mark.slow
@pytest.mark.skipif(not (BROWSER or os.getenv("ACNEGRADE_TEST_BROWSER")), reason="needs Chromium")
def test_clicks_and_keys_in_a_browser_change_the_endpoint_though_the_server_is_killed():
    assert BROWSER, "Install Chromium or Chrome."
    assert changes("count") == {}  # each subject has a deferred visit
    arguments = [sys.executable, "-m", "acnegrade", "review", "graded"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=BROWSER).new_page()
                asked, faults = [], []
                page.on("request", lambda request: asked.append(request.url))
                page.on("pageerror", lambda error: faults.append(error))
                review_in(page, address)
                server.kill()
                page.keyboard.press("Enter")
                expect(page.locator("#problem")).to_contain_text("Not saved")
                assert all(url.startswith((address, "blob:")) for url in asked)

                page.goto(Path("graded/review/index.html").absolute().as_uri())
                page.get_by_role("searchbox").fill("3.jpg")
                page.keyboard.press("Enter")
                expect(page.locator("circle.lesion")).to_have_count(40)
                page.keyboard.press("s")
                expect(page.locator("#compare th")).to_have_text(
                    [f"{EVIL} · Baseline", f"{EVIL} · Week 12"]
                )
                assert faults == []
        finally:
            server.kill()
    assert changes("reviewed_count") == {"gel": 2 - 52, "vehicle": 21 - 40}
    assert changes("reviewed_grade")["gel"] == 0 - 3
    assert column("photos_reviewed") == ["1", "0", "0", "1"]


def review_in(page, address):
    """Remove a lesion of the 53 and regrade that photo, and add two to the 19."""
    page.goto(address)
    page.get_by_label("Your name").fill("Ana")
    page.keyboard.press("Enter")
    marks = page.locator("#view:not(.waiting) circle.lesion")
    expect(page.locator("#doubt")).to_contain_text("too many grades are plausible")
    page.get_by_role("searchbox").fill("2.jpg")
    page.keyboard.press("Enter")
    expect(marks).to_have_count(53)
    marks.first.click(force=True)
    expect(marks).to_have_count(52)
    page.keyboard.press("c")
    expect(marks).to_have_count(0)
    page.reload()
    expect(page.locator("#count")).to_have_text("0 lesions")
    page.keyboard.press("u")
    expect(marks).to_have_count(52)
    page.get_by_role("button", name="Very severe").click()
    page.keyboard.press("Enter")
    expect(page.locator("#tally")).to_have_text("1 of 4 done, 1 corrected")
    page.get_by_role("searchbox").fill("1.jpg")
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_have_text(f"{EVIL} · Week 12")
    expect(marks).to_have_count(19)
    box = page.locator("#face").bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 20)
    expect(marks).to_have_count(20)
    for key in ("Shift+ArrowRight", "a", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#tally")).to_have_text("2 of 4 done, 2 corrected")
    expect(page.locator("#view")).not_to_have_class("waiting")
    scale = box["width"] / float(page.locator("#face").get_attribute("width"))
    x0, y0, x1, y1, _ = next(line for line in lines() if line["action"] == "add")["answer"][
        "lesions"
    ][-1]
    assert x0 <= 20 / scale <= x1
    assert y0 <= 20 / scale <= y1


def test_accepting_lifts_a_deferral_and_changes_nothing_else():
    before = read_csv(Path("graded/visits.csv"))
    tab = Tab()
    tab.act("accept", 2)
    tab.get(f"face/{hash_of(1)}")  # as the page does before anybody looks
    assert column("reviewed_status") == ["graded", "", "", ""]
    assert column("reviewed_count") == ["53", "", "", ""]
    assert column("reviewed_change_count") == ["", "-51", "", ""]
    assert column("photos_changed") == ["0"] * 4
    assert column("reviewed_by", "grades") == ["", "", "Ana", ""]
    for old, new in zip(before, read_csv(Path("graded/visits.csv")), strict=True):
        assert {name: new[name] for name in old} == old | {"row_check": new["row_check"]}
    assert (changes("reviewed_count"), changes("count")) == ({"gel": -51}, {})
    printed = command("endpoints graded --primary count").stdout
    assert "the change in the count after review" in printed
    assert "Readers reviewed 1 of 4 photos, and changed 0." in printed
    assert "Edited" not in printed
    assert "1 of 1 reviewed, 0 changed</span> Ana" in Path("graded/course.html").read_text()

    assert tab.act("undo") is None
    assert changes("reviewed_count") == {}
    assert read_csv(Path("graded/visits.csv")) == before
    assert "Ana" not in Path("graded/course.html").read_text()


def test_a_retake_takes_the_photo_out_and_a_blind_grade_lifts_no_doubt_from_a_count():
    Tab().act("retake", 3)
    blind = Tab("reader=Ben&blind")
    assert blind.send("accept", 2).status_code == 409
    blind.act("grade", 2, grade="Mild")
    assert column("reviewed_status") == ["graded", "", "retake", ""]
    assert column("reviewed_grade") == ["Mild", "", "", ""]
    assert column("reviewed_count") == [""] * 4
    assert column("reviewed_course", "course")[0] == "Baseline: Mild; Week 12: Mild (not reviewed)"


def test_two_tabs_a_second_grade_and_a_new_name_lose_nothing():
    def add(number):
        tabs[number % 2].act("add", lesion=[number, 1, number + 5, 6, None])

    tabs = Tab(), Tab("reader=ANA")
    add(0)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(add, range(1, 20)))
    Path("photos/0.jpg").rename("photos/renamed.jpg")
    Path("table.csv").write_text(TABLE.replace("0.jpg", "renamed.jpg"))
    command(GRADE)
    assert read_csv(Path("graded/visits.csv"))[1]["reviewed_count"] == "22"
    assert sorted(column("review", "reviewed_lesions")) == ["added"] * 20 + ["kept"] * 2
    [label] = read_reviewed_labels(Path("graded"))
    assert (label.path.name, len(label.boxes), label.readers) == ("renamed.jpg", 22, ["Ana"])
    assert (label.sha256, label.subject, label.grade) == (hash_of(0), "a", "Mild")
    assert {len(line["model"]["lesions"]) for line in lines()} == {2}

    shutil.copy(HERE / "v2/new/dark.png", "photos/renamed.jpg")
    assert tabs[0].get(f"whole/{hash_of(0)}").status_code == 404
    command(GRADE)
    assert (read_reviewed_labels(Path("graded")), len(lines())) == ([], 20)


def test_each_counted_lesion_has_a_mark_of_its_type_which_a_reader_can_change(monkeypatch):
    density = np.zeros((10, 10))
    density[[0, 5, 8], [0, 2, 7]] = 0.9, 0.2, 0.4
    found = Prediction(
        "",
        np.array([0.7, 0.1, 0.1, 0.1]),
        count=2,
        typed_counts={"comedo": 1, "papule": 1},
        boxes=Boxes.of([[0, 0, 10, 10, 0.9]], ["papule"]),
        density=density,
        size=(100, 200),
    )
    monkeypatch.setattr(
        grader.Grader, "predict", lambda self, files, _: [self.guard([found])] * len(files)
    )
    command(GRADE)
    marks = GradedFolder.read(Path("graded")).photos[0].lesions
    assert marks == ((0, 0, 10, 10, "papule"), (70, 165, 80, 175, "comedo"))
    Tab().act("retype", lesion=[70, 165, 80, 175, "papule"])
    assert [column(f"reviewed_count{end}")[1] for end in ("", "_comedo", "_papule")] == [
        "2",
        "0",
        "2",
    ]
    assert column("review", "reviewed_lesions") == ["kept", "retyped"]
    assert list(read_reviewed_labels(Path("graded"))[0].boxes.lesion_type) == ["papule"] * 2


def test_readers_are_compared_and_the_middle_one_decides():
    given = {"Ana": [0, 1, 2, 3], "Ben": [1, 1, 3, 3], "Cy": [0, 3, 3, 2]}
    for name, grades in given.items():
        tab = Tab(f"reader={name}&blind")
        for photo, grade in enumerate(grades):
            tab.act("grade", photo, grade=GRADES[grade])
    assert column("reviewed_grade", "grades") == [GRADES[n] for n in (0, 1, 3, 3)]
    pair = acnegrade.endpoints("graded")["review"]["agreement"][0]
    assert (pair["first"], pair["second"], pair["same_grade"]) == ("Ana (blind)", "Ben (blind)", 2)
    kappa = cohen_kappa_score(given["Ana"], given["Ben"], weights="quadratic")
    assert pair["kappa"] == pytest.approx(kappa)


def test_a_blind_reader_is_sent_nothing_of_the_visit_the_arm_or_the_model():
    Tab().act("accept")
    blind = Tab(blind=True)
    study = re.search('id="study">(.*?)</script>', page := blind.get().text)[1]
    assert json.loads(study)["photos"] == [{"sha256": h} for h in sorted(map(hash_of, range(4)))]
    assert not re.search(r"Week 12|vehicle|\d\.jpg", page)
    assert blind.get("readings").json == {}
    assert Tab().get(f"evidence/{hash_of(0)}/0-1.jpg").status_code == 200
    assert blind.get(f"evidence/{hash_of(0)}/0-1.jpg").status_code == 404
    assert blind.act("grade", grade="Severe")["lesions"] is None


def test_the_server_refuses_strangers_other_files_and_faulty_actions():
    tab = Tab()
    assert tab.get(f"face/{hash_of(0)}").status_code == 200
    for path in ("/", "/other/", f"/tokens/face/{hash_of(0)}", "/%C3%A9/"):
        assert tab.client.get(path).status_code == 403
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert tab.get(headers=headers).status_code == 403
        assert tab.send("accept", headers=headers).status_code == 403
    assert tab.get(headers={"Host": "other.test"}).status_code == 400
    for path in (f"face/{'0' * 64}", "whole/../../table.csv", f"evidence/{hash_of(0)}/index.html"):
        assert tab.get(path).status_code == 404
    faulty = [("grade", {"grade": "Bad"}), ("add", {}), ("add", {"lesion": [5, 5, 1, 1, None]})]
    faulty += [("add", {"lesion": [1, 1, float("inf"), 5, None]}), ("delete", {})]
    assert {tab.send(action, **details).status_code for action, details in faulty} == {400}
    assert "Reload" in tab.send("accept", bundle="the one before").text
    assert not Path("graded/corrections.jsonl").exists()


def test_a_readers_name_stays_text():
    Tab("reader==1%2B<b>").act("accept")
    assert column("reviewed_by")[1] == "'=1+<b>"
    assert "=1+&lt;b&gt;" in Path("graded/course.html").read_text()


@pytest.mark.parametrize("line", [GRADE, "review graded", "endpoints graded"])
@pytest.mark.parametrize(
    "damage", [lambda text: text[:-30], lambda text: text.replace("retake", "x")]
)
def test_a_damaged_file_of_corrections_is_named_and_left_alone(line, damage):
    Tab().act("accept")
    file = Path("graded/corrections.jsonl")
    file.write_text(damaged := file.read_text() + damage(file.read_text()))
    with pytest.raises(UserError, match=r"corrections\.jsonl, line 2: damaged.*delete that line"):
        command(line)
    assert file.read_text() == damaged


def test_a_hand_edit_is_marked_even_in_a_copy_and_is_never_replaced():
    def save(path):
        with Path(path).open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)

    rows = read_csv(Path("graded/visits.csv"))[::-1]
    rows = [row | {"count": f"{row['count']}.0", "site": "Leeds"} for row in rows]
    save("copy.csv")
    assert acnegrade.endpoints("copy.csv")["edited"] is None
    save("graded/visits.csv")
    assert "graded/visits.csv" in acnegrade.endpoints("graded")["edited"]
    rows[1]["count"] = "4"
    save("copy.csv")
    assert re.search(r"Edited by hand.*copy\.csv, row 3\.", command("endpoints copy.csv").stdout)
    assert "Edited by hand" in Path("endpoints/endpoints.html").read_text()
    Tab().act("accept")
    for line in (GRADE, "endpoints graded"):
        with pytest.raises(UserError, match=r"visits\.csv: was edited"):
            command(line)


def test_a_stop_while_the_tables_are_renewed_leaves_the_folder_whole(monkeypatch):
    def move_or_stop(source, target):
        if source.match("new/visits.csv"):
            raise KeyboardInterrupt
        move(source, target)

    Tab().act("accept")
    before, move = {p: p.read_bytes() for p in Path("graded").rglob("[!.]*.*")}, output_folder._move
    monkeypatch.setattr(output_folder, "_move", move_or_stop)
    with pytest.raises(KeyboardInterrupt):
        update_tables(Path("graded"))
    assert {p: p.read_bytes() for p in Path("graded").rglob("[!.]*.*")} == before


def test_forget_removes_one_subjects_corrections_even_with_no_cache():
    tab = Tab()
    for photo in (0, 1, 2):
        tab.act("accept", photo)
    update_tables(Path("graded"))
    shutil.rmtree("graded/cache")
    command("cache forget a --graded graded --yes")
    assert [line["sha256"] for line in lines()] == [hash_of(1)]
    assert [path.name for path in Path("graded").glob("[!.]*")] == ["corrections.jsonl"]
    assert tab.send("accept").status_code == tab.get(f"face/{hash_of(0)}").status_code == 409


def test_released_corrections_give_their_labels():
    labels = read_reviewed_labels(HERE / "v3/reviewed")
    assert [(one.grade, one.boxes and len(one.boxes), one.retake) for one in labels] == [
        ("Moderate", 3, False),
        (None, None, True),
    ]
