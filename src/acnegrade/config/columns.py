"""What a user's table calls each of our columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from acnegrade.sheets.text import normalise_name

Column = Literal["image", "grade", "count", "subject", "visit", "view", "split"]
COLUMNS: tuple[Column, ...] = get_args(Column)
OwnNames = Mapping[Column, str | tuple[str, ...]]
SUBJECT = re.compile(r"(subject|patient|participant|person) ?(id|no\.?|number|code)?|u?subjid|mrn")


@dataclass(frozen=True)
class Columns:
    declared: dict[Column, tuple[str, ...]]

    @classmethod
    def from_names(cls, own: OwnNames) -> "Columns":
        """Only `image` may have several names, one for each view."""
        declared = {
            key: (names,) if isinstance(names, str) else names for key, names in own.items()
        }
        for key, names in declared.items():
            if len(names) > 1 and key != "image":
                raise ValueError(
                    f"`{key}` is given as {' and as '.join(names)}, but only `image` may have "
                    "several columns"
                )
            if len(set(map(normalise_name, names))) < len(names):
                raise ValueError(f"a column is given twice for `{key}`")
        return cls(declared)

    def __getitem__(self, key: Column) -> str:
        return self.declared.get(key, (key,))[0]

    @property
    def images(self) -> tuple[str, ...]:
        return self.declared.get("image", ("image",))

    @property
    def names(self) -> list[str]:
        return [name for key in COLUMNS for name in self.declared.get(key, (key,))]
