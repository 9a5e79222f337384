"""The list of withdrawals, which keeps a subject who was forgotten from coming back.

It must name nobody, so it holds only marks: hashes of a subject's id and of their photos' hashes.
"""

from collections.abc import Iterable
from datetime import date
from pathlib import Path

from acnegrade.errors import Place, UserError
from acnegrade.files import PROJECT_FILE, digest
from acnegrade.jobs import Withdrawn
from acnegrade.settings import read_settings
from acnegrade.store.records import read_record, write_record
from acnegrade.text import plain

SPLITS = "splits"  # unless a config names another folder
FILE = "withdrawn.json"  # in the folder of the splits, which users are told to keep


def photo_mark(sha256: str) -> str:
    return digest(["photo", sha256])


def subject_mark(subject: str, cohort: str | None = None) -> str:
    return digest(["subject", cohort, plain(subject)])


def read_withdrawn(*splits: Path) -> Withdrawn | None:
    """Read the lists in these folders of splits. None if there is no list."""
    marks = {
        mark: file
        for file in filter(Path.exists, (folder / FILE for folder in splits))
        for entry in read_record(file, "withdrawals")["withdrawals"]
        for mark in entry["marks"]
    }
    return Withdrawn(marks=marks) if marks else None


def find_withdrawn(paths: Iterable[Path], configfiles: Iterable[Path] = ()) -> Withdrawn | None:
    """Read the lists of the configs, and of every study in whose folder the command runs or one of
    its inputs lies."""
    starts = {form for path in (Path(), *paths) for form in (path.absolute(), path.resolve())}
    folders = {folder for start in starts for folder in (start, *start.parents)}
    splits = [folder / SPLITS for folder in sorted(folders)]
    projects = [file for folder in sorted(folders) if (file := folder / PROJECT_FILE).is_file()]
    splits += [file.parent / _splits_folder(file) for file in projects]
    # Snakemake takes a config's paths from where it runs, which may have been beside the config.
    splits += [
        folder / _splits_folder(file) for file in configfiles for folder in (Path(), file.parent)
    ]
    return read_withdrawn(*splits)


def _splits_folder(config: Path) -> Path:
    named = {plain(str(key)): value for key, value in read_settings(config).items()}.get("splits")
    return Path(str(named)).expanduser() if isinstance(named, str | int) else Path(SPLITS)


def add_withdrawal(splits: Path, marks: Iterable[str]) -> None:
    file = splits / FILE
    earlier = read_record(file, "withdrawals")["withdrawals"] if file.exists() else []
    entry = {"date": date.today().isoformat(), "marks": sorted(marks)}
    write_record(file, "withdrawals", {"withdrawals": [*earlier, entry]})


def refuse_photo(withdrawn: Withdrawn | None, sha256: str, photo: object) -> None:
    _refuse(withdrawn, photo_mark(sha256), f"{photo}: shows")


def refuse_subject(
    withdrawn: Withdrawn | None, subject: str, cohort: str | None, where: Place
) -> None:
    _refuse(withdrawn, subject_mark(subject, cohort), f"{where}: {subject} is")


def _refuse(withdrawn: Withdrawn | None, mark: str, what: str) -> None:
    if withdrawn and mark in withdrawn.marks:
        raise UserError(
            f"{what} a subject who withdrew. Take all their photos out of your folder, table and "
            f"boxes. If they have consented again, open {withdrawn.marks[mark]}, and delete the "
            f"whole entry that has a mark beginning with {mark[:12]}."
        )
