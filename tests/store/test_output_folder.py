import errno
import itertools
import shutil
import threading
from pathlib import Path

import pytest
from released.pinned import HERE

from acnegrade.errors import UserError
from acnegrade.store.output_folder import HIDDEN, OutputFolder

FIRST = {"page.html": "one", "paper/tables/a.csv": "1", "paper/old/b.csv": "2", "same.txt": "="}
SECOND = {"page.html": "two", "paper/tables/a.csv": "3", "paper/new/c.csv": "4", "same.txt": "="}
OWN = {"paper/manuscript.tex": "mine", "paper/tables/mine.csv": "mine too"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def write(folder, files, command="test", **options):
    with OutputFolder(folder) as output, output.replace(command, **options) as staging:
        put(staging, files)


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and HIDDEN not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_second_run_replaces_its_own_files_and_no_others(tmp_path):
    write(tmp_path, FIRST)
    write(tmp_path, {"other.csv": "x"}, "other")
    put(tmp_path, OWN)
    write(tmp_path, SECOND)
    assert visible(tmp_path) == SECOND | OWN | {"other.csv": "x"}
    assert not (tmp_path / "paper/old").exists()


@pytest.mark.parametrize(
    ("name", "cause"), [("paper/old/b.csv", "was edited"), ("x[1].json", "is not acnegrade's")]
)
def test_a_file_in_the_way_is_refused_before_the_work(tmp_path, name, cause):
    write(tmp_path, FIRST)
    put(tmp_path, {name: "mine"})
    with OutputFolder(tmp_path) as output, pytest.raises(UserError, match=cause) as refusal:
        output.replace("test", ["*.json"]).__enter__()
    assert str(refusal.value).startswith(str(tmp_path / name))
    assert visible(tmp_path) == FIRST | {name: "mine"}


@pytest.mark.parametrize("name", ["page.html", "paper/new/c.csv", "paper/new"])
def test_a_file_that_is_saved_during_the_work_is_not_replaced(tmp_path, name):
    write(tmp_path, FIRST)

    def work():
        with OutputFolder(tmp_path) as output, output.replace("test") as staging:
            put(staging, SECOND)
            put(tmp_path, {name: "mine"})

    with pytest.raises(UserError, match=name):
        work()
    assert visible(tmp_path) == FIRST | {name: "mine"}


def test_an_editable_file_keeps_its_edit_until_ours_changes(tmp_path):
    write(tmp_path, FIRST)
    put(tmp_path, {"same.txt": "mine"})
    write(tmp_path, SECOND, editable=["same.txt"])
    assert visible(tmp_path) == SECOND | {"same.txt": "mine"}
    with pytest.raises(UserError, match=r"same\.txt: was edited"):
        write(tmp_path, FIRST | {"same.txt": "changed"}, editable=["same.txt"])
    assert visible(tmp_path) == SECOND | {"same.txt": "mine"}


def test_a_failure_or_a_kill_at_any_step_leaves_the_old_results(tmp_path, monkeypatch):
    """A copy of the folder, taken before each rename, is what a kill at that moment leaves."""
    copies = (tmp_path / f"killed {number}" for number in itertools.count())
    for failing in itertools.count():
        write(out := tmp_path / f"out {failing}", FIRST)
        put(out, OWN)
        calls = itertools.count()

        def interrupted(rename, out=out, calls=calls, failing=failing):
            def call(source, target):
                shutil.copytree(out, next(copies))
                if next(calls) == failing:
                    raise OSError(errno.ENOSPC, "No space left on device", str(target))
                return rename(source, target)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(Path, "rename", interrupted(Path.rename))
            patch.setattr(Path, "replace", interrupted(Path.replace))
            try:
                write(out, SECOND)
                break
            except OSError:
                assert visible(out) == FIRST | OWN
    assert failing > len(FIRST) + len(SECOND)
    for killed in tmp_path.glob("killed *"):
        left = visible(killed).items()
        assert left <= (FIRST | OWN).items() or left <= (SECOND | OWN).items()
        OutputFolder(killed).recover()
        assert visible(killed) == FIRST | OWN
        write(killed, SECOND)
        assert (visible(killed), OutputFolder(killed).leftovers()) == (SECOND | OWN, [])


def test_a_full_disk_is_told_as_such_whatever_a_library_makes_of_it(tmp_path):
    with pytest.raises(OSError, match="No space left") as failure:  # noqa: SIM117
        with OutputFolder(tmp_path / "a/b") as output, output.replace("test"):
            raise RuntimeError("I/O error: No space left on device (os error 28)")
    assert (failure.value.errno, failure.value.filename) == (errno.ENOSPC, str(tmp_path / "a/b"))
    assert list(tmp_path.iterdir()) == []


def test_commands_take_turns(tmp_path):
    with OutputFolder(tmp_path) as output, output.replace("test") as staging:
        (second := threading.Thread(target=write, args=(tmp_path, SECOND))).start()
        second.join(0.2)
        assert second.is_alive()
        put(staging, FIRST)
    second.join()
    assert visible(tmp_path) == SECOND


def test_the_working_folder_and_links_are_written_in_place(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(real := tmp_path / "not yet there")
    write(tmp_path / "link", FIRST)
    monkeypatch.chdir(real)
    write(Path(), SECOND)
    assert (tmp_path / "link").is_symlink()
    assert visible(Path()) == visible(real) == SECOND


@pytest.mark.parametrize("kind", ["bundles", "exports"])
@pytest.mark.parametrize("out", ["bundle", "bundle/folds/graded", "link/graded", "out"])
def test_nothing_is_written_inside_a_bundle(tmp_path, kind, out):
    (bundle := tmp_path / "bundle/folds").mkdir(parents=True)
    shutil.copy(HERE / "v2" / kind / "ordinal/bundle.json", bundle.parent)
    (tmp_path / "link").symlink_to(bundle)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/paper").symlink_to(bundle)
    with pytest.raises(UserError, match="lies inside the bundle"):
        write(tmp_path / out, FIRST)
    assert {path.name for path in bundle.parent.rglob("*")} == {"bundle.json", "folds"}


def test_a_released_manifest_lists_its_files():
    output = OutputFolder(HERE / "v3/outputs/audited")
    assert output.files("audit").keys() == {"duplicates.csv", "groups.csv", "unreadable.csv"}
    assert output.edited("audit") == []
