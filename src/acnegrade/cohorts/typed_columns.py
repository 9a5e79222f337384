"""Counts by lesion type, from a cohort's table."""

from collections.abc import Mapping, Sequence

from acnegrade.cohorts.listing import Remarks
from acnegrade.config.count_types import Groups, count_column
from acnegrade.sheets.sheet import Row, Sheet
from acnegrade.sheets.text import is_given, whole_number


def typed_columns(sheet: Sheet, types: Groups, by_visit: bool, remarks: Remarks) -> Groups:
    """The columns that add up to each type's count: its own, or else those of its classes."""

    def present(names: Sequence[str]) -> tuple[str, ...]:
        spellings = ([column for column in (count_column(n), n) if column in sheet] for n in names)
        return tuple(dict.fromkeys(columns[0] for columns in spellings if columns))

    found = {
        name: columns for name in types if (columns := present([name]) or present(types[name]))
    }
    sums = "; ".join(f"{name} from `{'` + `'.join(columns)}`" for name, columns in found.items())
    if found and by_visit:
        remarks.notices.append(
            f"{sheet.path}: typed counts ({sums}) are not used, since a row has several photos. "
            "To give each its own, give each a row."
        )
        return {}
    if found:
        remarks.notices.append(f"{sheet.path}: typed counts: {sums}.")
    return found


def typed_counts_in(
    row: Row, columns: Mapping[str, Sequence[str]]
) -> tuple[dict[str, int], list[str]]:
    """The counts of the types whose cells are all filled in, and the row's faults."""
    counts, faults = {}, []
    for name, summed in columns.items():
        numbers = [n for column in summed if (n := whole_number(row[column])) is not None]
        given = [column for column in summed if is_given(row[column])]
        if bad := [column for column in given if whole_number(row[column]) is None]:
            faults += [f"`{row[column]}` under `{column}` is not a whole number." for column in bad]
        elif len(numbers) == len(summed):
            counts[name] = sum(numbers)
        elif numbers:
            empty = next(column for column in summed if column not in given)
            faults.append(
                f"`{empty}` has no number, beside other counts of {name}. For none, write 0."
            )
    return counts, faults
