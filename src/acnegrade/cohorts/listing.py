"""What a cohort's own files say about each photo, whatever their layout."""

from dataclasses import dataclass, field

from acnegrade.errors import Place


@dataclass(frozen=True)
class Listing:
    name: str  # as written
    where: Place
    grade: int | None = None  # the reference
    count: int | None = None
    subject: str | None = None
    visit: str | None = None
    view: str | None = None
    splits: dict[int, str] = field(default_factory=dict)  # by fold; empty where none is given
    rater_grades: dict[str, int] = field(default_factory=dict)
    columns: dict[str, str] = field(default_factory=dict)  # all further ones, for subgroups
    faulty: bool = False  # a problem with its row has been told
    typed_counts: dict[str, int] = field(default_factory=dict)  # of the types that were counted


@dataclass
class Remarks:
    """Readers add to these and go on, so that a user learns of every problem at once."""

    problems: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def refuse(self, problem: str, setting: str, skip: bool) -> None:
        """A problem, unless the config's `setting` says to go on without what it is about."""
        if skip:
            self.left_out.append(problem)
        else:
            self.problems.append(f"{problem} Mend it, or set the cohort's `{setting}: true`.")
