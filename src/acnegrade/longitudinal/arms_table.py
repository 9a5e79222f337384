"""The table of who was given what, which a blinded study keeps apart from its visits, and whom of
its subjects --where leaves in the analysis."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from acnegrade.cohorts.arms import ARMS, is_arm
from acnegrade.cohorts.groups import group_by
from acnegrade.cohorts.ids import id_key, id_skeleton, read_ids
from acnegrade.cohorts.labelled_table import Condition, LabelledTable, meets_conditions, skip_rows
from acnegrade.errors import Remarks, UserError, rows_named, some
from acnegrade.schema import SUBJECT
from acnegrade.store.frames import TableSource
from acnegrade.store.sheet import Row, Sheet, read_sheet
from acnegrade.text import is_given, normalise_name

CONTROLS = ("control", "placebo", "vehicle", "sham", "untreated")


@dataclass(frozen=True)
class ArmsTable:
    sheet: Sheet
    rows: list[tuple[Row, str]]  # with their subjects; each has its arm under `arm`
    named: set[str]  # the `id_key` of all its subjects, with or without an arm

    @classmethod
    def read(cls, source: TableSource, subject: str, arm: str, remarks: Remarks) -> Self:
        """Its two columns go by our names, by those in the table of visits, or by ADaM's."""
        sheet = read_sheet(source, ["subject", subject, arm])
        names = [re.escape(normalise_name(name)) for name in (subject, arm)]
        own_subject = sheet.find("subject", names[0], "usubjid", SUBJECT.pattern) or "subject"
        own_arm = sheet.find("arm", names[1], *ARMS) or "arm"
        sheet.require(own_subject, " Name the column `subject`.")
        sheet.require(own_arm, " Name the column `arm`.")
        remarks.found += sheet.remarks
        rows = skip_rows(
            sheet.rows,
            lambda row: not (is_given(row[own_subject]) and is_arm(row[own_arm])),
            "with no subject or no arm",
            remarks,
        )
        aliases = {
            normalise_name(subject): own_subject,
            normalise_name(arm): own_arm,
            "arm": own_arm,
        }
        rows = [replace(r, cells=r.cells | {k: r[n] for k, n in aliases.items()}) for r in rows]
        ids = (name or "" for name in read_ids(rows, own_subject))
        return cls(
            replace(sheet, columns=aliases | sheet.columns, rows=rows),
            list(zip(rows, ids, strict=True)),
            {id_key(row[own_subject]) for row in sheet.rows},
        )

    def check_ids(self, table: LabelledTable, conditions: Sequence[Condition]) -> None:
        """Stop if those who seem never to have come may be in the visits under other ids."""
        visits, subject, visit = table.rows_by_subject(), *map(table.column, ("subject", "visit"))
        own = [condition for condition in conditions if condition.column in table.sheet]
        absent = {name: id_skeleton(name) for _, name in self.rows if id_key(name) not in visits}
        strangers = []
        for key, rows in visits.items():
            if key in self.named or not any(meets_conditions(row, own) for row in rows):
                continue
            name, bare = rows[0][subject], id_skeleton(key)
            alike = [
                n for n, b in absent.items() if b[-len(bare) :] == bare or bare[-len(b) :] == b
            ]
            # Someone who came only once may have failed the screening.
            if is_given(name) and (alike or len({row.get(visit) for row in rows}) > 1):
                strangers.append((rows[0].where, f"`{name}`", alike))
        if absent and strangers:
            wheres, names, _ = zip(*strangers, strict=True)
            hints = (f" {name} may be `{alike[0]}`." for _, name, alike in strangers if alike)
            raise UserError(
                f"{rows_named(wheres)}: the ids do not match those of {self.sheet.path}, which "
                f"lacks {some(names)}, and has {some([f'`{name}`' for name in absent])} with no "
                f"visits.{next(hints, '')} Spell each id alike in both tables, with any leading "
                f"zeros. List anyone who was not randomised in {self.sheet.path}, with no arm."
            )

    def lend_columns(self, table: LabelledTable, conditions: Sequence[Condition]) -> LabelledTable:
        """Give the visits the columns that --where names and only this table has."""
        lent = {normalise_name(c.column): c.column for c in conditions if c.column in self.sheet}
        lent = {key: name for key, name in lent.items() if key not in table.sheet}
        cells = {id_key(name): {key: row[key] for key in lent} for row, name in self.rows}
        return table.with_subject_cells(lent, cells) if lent else table

    def conditions_on_visits(
        self, table: LabelledTable, conditions: Sequence[Condition]
    ) -> list[Condition]:
        """Leave out those that only exclude subjects who never came, and so would seem slips."""

        def excludes(condition: Condition, sheet: Sheet) -> bool:
            return not all(meets_conditions(row, [condition]) for row in sheet.rows)

        return [
            condition
            for condition in conditions
            if condition.wanted
            or excludes(condition, table.sheet)
            or not excludes(condition, self.sheet)
        ]

    def chosen(
        self, table: LabelledTable, conditions: Sequence[Condition], remarks: Remarks
    ) -> list[tuple[Row, str]]:
        """Return the rows of the subjects whom --where keeps.

        A condition on visits, such as `view=left`, takes nobody out of the trial.
        """
        visits, rows = table.rows_by_subject(), self.rows
        for stated in group_by(conditions, lambda condition: normalise_name(condition.column)):
            if self._chooses_subjects(visits, stated):
                rows = self._meeting(rows, visits, stated)
        if len(rows) < len(self.rows):
            kept = f"--where keeps {len(rows)} of its {len(self.rows)} rows"
            remarks.add("notice", f"{self.sheet.path}: {kept}.")
        return rows

    def _chooses_subjects(
        self, visits: Mapping[str, list[Row]], conditions: Sequence[Condition]
    ) -> bool:
        """Tell whether the conditions on a column mostly take all of a subject's rows or none."""
        met = [[meets_conditions(row, conditions) for row in rows] for rows in visits.values()]
        if not (touched := [rows for rows in met if not all(rows)]):
            return conditions[0].column in self.sheet
        partly = sum(map(any, touched))
        return not partly or partly < sum(len(rows) > 1 and not any(rows) for rows in touched)

    def _meeting(
        self,
        rows: list[tuple[Row, str]],
        visits: Mapping[str, list[Row]],
        conditions: Sequence[Condition],
    ) -> list[tuple[Row, str]]:
        """Judge each subject by their visits, or by this table where those do not tell."""
        column, is_wanted = conditions[0].column, any(c.wanted for c in conditions)
        kept, unknown = [], []
        for row, subject in rows:
            own = visits.get(id_key(subject), [])
            if not (own or row[column] or (column in self.sheet and not is_wanted)):
                unknown.append((row.where, subject))
            elif any(meets_conditions(r, conditions) for r in own or [row]):
                kept.append((row, subject))
        if unknown:
            wheres, subjects = zip(*unknown, strict=True)
            raise UserError(
                f"{rows_named(wheres)}: {some(subjects)} never came, and nothing says whether "
                f"--where keeps them. Give them their `{column}` in a column of this table."
            )
        return kept
