"""How soon the next photo follows a key: python review.py EXPORT [PHOTOS]

The study has 5,000 photos, of which all get the first one's answer. Those that the reader reaches
are drawn at 12 MP, and are shown whole, which is slower than a face. The others are never opened.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright
from ratios import draw_photos, seconds, show

from acnegrade import Grader
from acnegrade.cohorts.photos import read_photo
from acnegrade.report import grade_folder
from acnegrade.report.reviewed_tables import update_tables

KEYS, REACHED = 25, 72
NEXT_PHOTO = """() => new Promise((resolve) => {
  const [face, start] = [document.getElementById("face"), performance.now()];
  const stop = () => resolve(performance.now() - start);
  const painted = () => requestAnimationFrame(() => setTimeout(stop));
  face.addEventListener("load", painted, { once: true });
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


def grade_study(bundle: Path, at: Path, count: int) -> Path:
    draw_photos(at, 1, (3000, 4000))
    first, rows, grader = at / "000000.jpg", ["image,subject,visit,view"], Grader.load(bundle)
    (at / "photos").mkdir()
    for n in range(count):
        (at / f"photos/{n:05d}.jpg").write_bytes(first.read_bytes() * (n < REACHED) + b"%d" % n)
        rows.append(f"{n:05d}.jpg,s{n // 6},Week {n % 3 * 6},{['left', 'right'][n // 3 % 2]}")
    (at / "table.csv").write_text("\n".join(rows))
    [answer] = grader.predict([first])
    grader.predict = lambda sources, _: [answer] * len(sources)
    grade_folder.follow_lesions = lambda *_: {}
    grade_folder.grade_into(
        at / "graded", grader, [at / "photos"], at / "table.csv", {}, review=False
    )
    return first


def waits(page: Page, look: float) -> list[float]:
    """Accept photos after looking at each for this many seconds."""
    return [time.sleep(look) or page.evaluate(NEXT_PHOTO) / 1000 for _ in range(KEYS)]


def main(bundle: Path, at: Path, count: int) -> None:
    photo = grade_study(bundle, at, count)
    decoding = seconds(lambda: read_photo(photo), 3)
    command = [sys.executable, "-m", "acnegrade", "review", at / "graded", "--reader", "A"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page()
                opening = seconds(
                    lambda: (page.goto(address), page.wait_for_selector("#face[href]"))
                )
                show("Opening the page, against decoding a photo", opening, decoding)
                for look in (1, 0):
                    found = waits(page, look)
                    for name, value in {"median": np.median(found), "longest": max(found)}.items():
                        show(f"The {name} wait after a look of {look} s", value, decoding)
        finally:
            server.kill()
    show("Renewing the tables", seconds(lambda: update_tables(at / "graded")), decoding)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch), int(sys.argv[2]) if sys.argv[2:] else 5000)
