"""The folder that a command writes: it locks, knows its own files, and replaces them together.

A hidden folder inside it holds the lock, a manifest for each command that wrote there, and all
unfinished work. A file is ours only while it has the hash that the manifest lists.
"""

import errno
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, repeat
from pathlib import Path
from typing import Self

from acnegrade.errors import UserError, some
from acnegrade.files import SYSTEM_FILES, atomic_write, file_sha256, has_format, remove
from acnegrade.store.migrations import EDITED, UNLISTED_COMMANDS, find_unlisted_outputs
from acnegrade.store.records import read_record, write_record

HIDDEN = ".acnegrade"
DONE_FILE = f"{HIDDEN}/done"  # by which Snakemake knows that the folder is up to date
BACKUP = "before-upgrade-"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class OutputFolder:
    """Entering it takes the lock, and undoes whatever a killed command left half done."""

    def __init__(self, path: Path) -> None:
        self.path, self.hidden = path, path / HIDDEN
        # On the results' own file system, so that they can be renamed into place.
        self._work = self.hidden / ".partial-work"
        self._new, self._old = self._work / "new", self._work / "old"
        self._journal = self._work / "manifest.json"
        self.scratch = self._work / "scratch"

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout  # the Snakefile loads this module without it

        place = self.path.resolve()
        if place.exists() and not place.is_dir():
            raise UserError(f"{self.path}: is a file. Name a folder for the results.")
        lock = FileLock(self.hidden / "lock")
        for wait in chain([0], repeat(1)):
            made = [folder for folder in (place, *place.parents) if not folder.exists()]
            (place / HIDDEN).mkdir(parents=True, exist_ok=True)
            with suppress(Timeout, FileNotFoundError):  # its holder may remove the folder
                lock.acquire(timeout=wait)
                break
            if not wait:
                print(f"Waiting for another command that writes to {self.path}.", file=sys.stderr)
        with ExitStack() as stack:
            stack.callback(lock.release)
            self._roll_back()
            stack.callback(self._remove_if_unused, made)
            stack.callback(self._roll_back)
            self.scratch.mkdir(parents=True)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    @contextmanager
    def replace(
        self, command: str, names: Collection[str] = (), editable: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the command's earlier ones if all goes well.

        `names` are glob patterns of what will be written, so that a file in the way is refused
        before the work. An edited file among the `editable` stays, if ours would be as it was.
        """
        refuse_inside_bundle(self.path.resolve().parent if command == "bundle" else self.path)
        listed = self.files(command)
        self.require_unedited(command, editable)
        for pattern in names:
            found = (path.relative_to(self.path).as_posix() for path in self.path.glob(pattern))
            self._refuse([name for name in found if name not in listed], listed)
        self._require_folders(names)
        self._new.mkdir()
        try:
            yield self._new
            self._commit(command, listed)
        except Exception as error:
            if failure := self._failed_write(error):
                raise failure from error
            raise

    @contextmanager
    def update(self, command: str) -> Iterator[Path]:
        """Yield an empty folder, whose files replace some of the command's. The others stay."""
        self._new.mkdir()
        yield self._new
        listed, names = self.files(command), _names_in(self._new)
        self._commit(command, listed, {n: h for n, h in listed.items() if n not in names})

    def files(self, command: str) -> dict[str, str]:
        """Return the hash that each of a command's files was written with, by its name."""
        if (manifest := self.hidden / f"{command}.json").exists():
            return _read_manifest(manifest)
        found = find_unlisted_outputs(self.path, command)
        return {name: sha256 or file_sha256(self.path / name) for name, sha256 in found.items()}

    def commands(self) -> list[str]:
        """List the commands whose results lie here."""
        listed = {path.stem for path in self.hidden.glob("[!.]*.json")}
        known = listed.union(UNLISTED_COMMANDS)
        return [command for command in sorted(known) if self.files(command)]

    def edited(self, command: str, among: Collection[str] = ()) -> list[str]:
        return [
            name
            for name, sha256 in self.files(command).items()
            if not among or name in among
            if os.path.lexists(self.path / name) and not _has_hash(self.path / name, sha256)
        ]

    def require_unedited(self, command: str, editable: Collection[str] = ()) -> None:
        edited = [name for name in self.edited(command) if name not in editable]
        self._refuse(edited, edited)

    def require_empty(self) -> None:
        names = (path.name.lower() for path in self.path.glob("[!.]*"))
        if set(names) - {"lost+found", *SYSTEM_FILES}:
            raise UserError(f"{self.path}: exists already. Name a new folder for the bundle.")

    def recover(self) -> None:
        """Make the results whole before they are read, if a command stopped as it moved them."""
        if self._journal.exists():
            with self:
                pass

    def delete(self, command: str) -> None:
        """Delete a command's files, but for those that were edited, which stay listed."""
        listed, edited = self.files(command), self.edited(command)
        for name in listed.keys() - edited:
            (self.path / name).unlink(missing_ok=True)
        self._remove_empty_folders(listed)
        remove(self.path / DONE_FILE)
        if edited:
            files = {name: listed[name] for name in edited}
            write_record(self.hidden / f"{command}.json", "outputs", {"files": files})
        else:
            remove(self.hidden / f"{command}.json")

    def leftovers(self) -> list[Path]:
        """List what killed commands left, and the copies of results that had no manifest."""
        return [*self.hidden.glob(".partial-*"), *self.hidden.glob(f"{BACKUP}*")]

    def _commit(
        self, command: str, listed: Mapping[str, str], staying: Mapping[str, str] = {}
    ) -> None:
        """The old files go before any new one comes, so the folder never holds some of each."""
        listed = {name: sha256 for name, sha256 in listed.items() if name not in staying}
        new = {name: file_sha256(self._new / name) for name in _names_in(self._new)}
        old = [name for name, sha256 in listed.items() if _has_hash(self.path / name, sha256)]
        taken = {name for name in new.keys() - old if os.path.lexists(self.path / name)}
        kept = {name for name in taken if listed.get(name) in (new[name], EDITED)}
        kept |= {name for name in taken if _has_hash(self.path / name, new[name])}
        self._refuse(sorted(taken - kept), listed)
        self._require_folders(new)
        if not (manifest := self.hidden / f"{command}.json").exists():
            self._back_up(command, new)
        moved = {"moved": list(new)} if staying else {}
        write_record(self._journal, "outputs", {"files": {**staying, **new}, **moved})
        for name in old:
            _move(self.path / name, self._old / name)
        for name in sorted(new.keys() - kept):
            _move(self._new / name, self.path / name)
        self._journal.replace(manifest)
        self._remove_empty_folders(old)

    def _roll_back(self) -> None:
        """Each step is the reverse of one of a commit's, so this too may be killed and repeated."""
        if self._journal.exists():
            files = _read_manifest(self._journal)
            new = {n: files[n] for n in read_record(self._journal, "outputs").get("moved", files)}
            for name, sha256 in new.items():
                if not (self._new / name).exists() and _has_hash(self.path / name, sha256):
                    _move(self.path / name, self._new / name)
            for name in _names_in(self._old):
                if not os.path.lexists(self.path / name):
                    _move(self._old / name, self.path / name)
            self._remove_empty_folders(new)
            self._journal.unlink()
        remove(self._work)

    def _back_up(self, command: str, new: Mapping[str, str]) -> None:
        """Without a manifest nothing tells whether a file was edited, so a copy of it is kept."""
        found = find_unlisted_outputs(self.path, command)
        doubtful = [name for name, sha256 in found.items() if not sha256]
        if names := [n for n in doubtful if not _has_hash(self.path / n, new.get(n, ""))]:
            # A bundle is passed on whole, and an old card can show any column of the table.
            hidden = self.path.parent / HIDDEN if command == "bundle" else self.hidden
            hidden.mkdir(exist_ok=True)
            backup = hidden / Path(tempfile.mkdtemp(prefix=BACKUP, dir=hidden)).name
            for name in names:
                (backup / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / name, backup / name)
            logging.getLogger(__name__).warning("The earlier results are saved in %s.", backup)

    def _require_folders(self, names: Iterable[str]) -> None:
        for folder in _parent_folders(names):
            if (self.path / folder).is_file():
                self._refuse([folder.as_posix()], ())
            if (self.path / folder).is_symlink():
                refuse_inside_bundle(self.path / folder)

    def _refuse(self, names: list[str], listed: Collection[str]) -> None:
        if names:
            cause = "was edited" if names[0] in listed else "is not acnegrade's"
            others = f" The same goes for {some(names[1:])}." * (len(names) > 1)
            raise UserError(
                f"{self.path / names[0]}: {cause}, and would be replaced.{others} Nothing was "
                "changed. Move or rename it, and run again."
            )

    def _failed_write(self, error: BaseException | None) -> OSError | None:
        """Turn a full disk into a plain error that names a result, however a library told it."""
        while error:
            for code in NO_SPACE:
                if getattr(error, "errno", None) == code or os.strerror(code) in str(error):
                    file = Path(getattr(error, "filename", None) or self.path)
                    if file.is_relative_to(self._new):
                        file = self.path / file.relative_to(self._new)
                    place = self.path if file.is_relative_to(self.hidden) else file
                    return OSError(code, os.strerror(code), str(place))
            error = error.__cause__ or error.__context__
        return None

    def _remove_empty_folders(self, names: Iterable[str]) -> None:
        for folder in _parent_folders(names):
            with suppress(OSError):  # it holds other files
                (self.path / folder).rmdir()

    def _remove_if_unused(self, made: list[Path]) -> None:
        """A command that was refused leaves nothing behind."""
        if [path.name for path in self.hidden.iterdir()] == ["lock"]:
            with suppress(OSError):
                (self.hidden / "lock").unlink()
                for folder in (self.hidden, *made):
                    folder.rmdir()


def refuse_inside_bundle(path: Path) -> None:
    place = path.resolve()
    for folder in (place, *place.parents):
        if has_format(folder / "bundle.json", "bundle", "export"):
            raise UserError(
                f"{path}: lies inside the bundle {folder}, which is made to be passed on, and "
                "must hold nothing of a patient. Name a place outside it."
            )


def _read_manifest(path: Path) -> dict[str, str]:
    files = read_record(path, "outputs").get("files")
    if not isinstance(files, dict) or any(Path(n).anchor or ".." in Path(n).parts for n in files):
        raise UserError(f"{path}: damaged, as it does not list the files of its folder.")
    return files


def _names_in(folder: Path) -> list[str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return [file.relative_to(folder).as_posix() for file in files]


def _parent_folders(names: Iterable[str]) -> list[Path]:
    """List the folders of these files, each before those that hold it."""
    return sorted({folder for name in names for folder in Path(name).parents[:-1]}, reverse=True)


def _has_hash(path: Path, sha256: str) -> bool:
    return path.is_file() and not path.is_symlink() and file_sha256(path) == sha256


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        with atomic_write(target) as draft:  # a folder below is a link to another disk
            shutil.copy2(source, draft)
        source.unlink()
