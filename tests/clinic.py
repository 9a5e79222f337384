"""A user's folder, checked as the workflow would check it."""

from acnegrade.cohorts.intake import check_cohort
from acnegrade.cohorts.scan import scan
from acnegrade.workflow.study import Study
from helpers import config_with, noise, save_photo


class Clinic:
    def __init__(self, folder, photos=("a.png", "b.png", "c.png")):
        self.folder = folder
        for seed, name in enumerate(photos):
            save_photo(folder / "photos" / name, noise(seed))

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def source(self, scales=None, **cohort):
        cohort = {"folder": "photos", "table": "labels.csv", **cohort}
        config = config_with(data=str(self.folder), cohorts={"clinic": cohort}, scales=scales or {})
        return Study(config).sources["clinic"]

    def check(self, table=None, file="labels.csv", **cohort):
        """`table` is what to write into the file first."""
        if table is not None:
            self.write(file, table)
        job, cache = self.source(table=file, **cohort).files, self.folder / "cache"
        return check_cohort(job, scan(job.folder, cache), cache)

    def read(self, table=None, **cohort):
        checked = self.check(table, **cohort)
        assert checked.remarks.problems == []
        return checked

    def problems(self, table=None, **cohort):
        found = self.check(table, **cohort).remarks.problems
        return [problem.replace(f"{self.folder}/", "") for problem in found]


def damaged(data, rng):
    """The bytes with a stretch cut off, dropped, doubled or overwritten."""
    start = int(rng.integers(len(data)))
    end = start + int(rng.integers(1, 12))
    junk = [b"", data[start:end] * 2, rng.bytes(4), b"null", b"[]", b'"', b"-", b"1e999"]
    if rng.random() < 0.15:
        return data[:start]
    return data[:start] + junk[rng.integers(len(junk))] + data[end:]
