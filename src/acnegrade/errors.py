"""What users are told about their input: errors, remarks, and the rows that these are about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from textwrap import shorten
from typing import Literal

PREFIX = "acnegrade stopped: "
NOTICE = "For research. Not a diagnosis."

RemarkKind = Literal["problem", "notice", "left_out"]
Topic = Literal["unknown_grade", "unlisted_photos", "other_files"]


class UserError(Exception):
    """A fault in the input or the set-up. It is shown as its message, with no traceback."""


@dataclass(frozen=True, slots=True)
class Place:
    """A file or one of its rows. It prints as messages name it: `visits.csv, row 5`."""

    source: str  # the file, and its worksheet where it has several
    row: int | None = None  # from 1
    unit: str = "row"  # a text file has lines
    column: str | None = None

    def __str__(self) -> str:
        row = "" if self.row is None else f", {self.unit} {self.row}"
        return self.source + row + (f", `{self.column}`" if self.column else "")


@dataclass(frozen=True)
class Remark:
    """One thing that a reader found: a problem stops the run, and the other kinds do not."""

    kind: RemarkKind
    text: str  # as it is shown, with its place
    rows: tuple[Place, ...] = ()
    topic: Topic | None = None  # set where a command treats such remarks apart


@dataclass
class Remarks:
    """Readers add to these and go on, so that a user learns of every problem at once."""

    found: list[Remark] = field(default_factory=list)

    def add(
        self,
        kind: RemarkKind,
        *texts: str,
        at: Place | Sequence[Place] = (),
        topic: Topic | None = None,
    ) -> None:
        """Add a remark for each text, led by the name of the rows that it is `at`."""
        rows = (at,) if isinstance(at, Place) else tuple(at)
        lead = f"{rows_named(rows) if rows[1:] else rows[0]}: " if rows else ""
        self.found += [Remark(kind, lead + text, rows, topic) for text in texts]

    def refuse(self, problem: str, setting: str, skip: bool, at: Place | None = None) -> None:
        """Add a problem, unless the cohort's `setting` says to go on without what it is about."""
        remedy = "" if skip else f" Mend it, or set the cohort's `{setting}: true`."
        self.add("left_out" if skip else "problem", problem + remedy, at=at or ())

    def drop(self, topic: Topic) -> None:
        self.found = [remark for remark in self.found if remark.topic != topic]

    def texts(self, kind: RemarkKind) -> Sequence[str]:
        return [remark.text for remark in self.found if remark.kind == kind]

    @property
    def problems(self) -> Sequence[str]:
        return self.texts("problem")

    @property
    def notices(self) -> Sequence[str]:
        return self.texts("notice")

    @property
    def left_out(self) -> Sequence[str]:
        return self.texts("left_out")


def rows_named(places: Iterable[Place]) -> str:
    """Name several rows at once, as in `visits.csv, rows 2, 5`."""
    by_source: dict[str, set[int]] = {}
    for place in places:
        by_source.setdefault(place.source, set()).add(place.row or 0)
    return " and ".join(
        f"{source}, row{'s' * (len(rows) > 1)} {some(list(map(str, sorted(rows))), most=12)}"
        for source, rows in by_source.items()
    )


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def raise_all(problems: Sequence[str], most: int = 20, rest: str = "") -> None:
    """Raise one error that lists the problems, if there are any."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *problems[:most]]
        if len(problems) > most:
            lines.append(f"... and {len(problems) - most} more{rest and f'; {rest}'}.")
        raise UserError("\n  ".join(lines))


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits in one of our messages."""
    line = str(error).strip().partition("\n")[0]
    return shorten(line, 200, placeholder=" ...") or type(error).__name__
