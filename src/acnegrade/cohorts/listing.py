"""What a cohort's own files say about each photo, whatever their layout."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Listing:
    name: str  # as written
    where: str  # its file and line, for messages
    grade: int
    count: int | None = None
    subject: str | None = None
    visit: str | None = None
    view: str | None = None
    splits: dict[int, str] = field(default_factory=dict)  # by fold; empty where none is given
