"""Numbers that stand for "missing", such as a count of 999 or a grade of 9, among real values."""

import re
from collections.abc import Collection, Iterable
from math import inf

from acnegrade.errors import Place, Remarks
from acnegrade.text import decimal_number

# The habits of SPSS's and Stata's users, of surveys, and of Castor, which has -95 to -99.
LONG = {float(digit * times) for digit in "789" for times in range(2, 10)}
LONG |= {10.0**digits - less for digits in range(2, 7) for less in (2, 3)}
LONG |= {666, 996, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99}
NEGATIVE = {-code for code in LONG} | {-1, -7, -8, -9, -66, -95, -96}
CODES: dict[str, set[float]] = {"count": LONG, "grade": {7, 8, 9}}
OTHER_CODES = LONG | NEGATIVE | {9}
FEWEST = 4  # other values, to tell that a code of one or two digits lies far from them


def find_codes(values: Iterable[float], kind: str) -> dict[float, bool]:
    """Return the usual codes that lie apart from a column's other values, and whether each cannot
    be real: it is repeated, at over twice their range, or below 0 where nothing else is."""
    numbers, codes = list(values), CODES.get(kind, OTHER_CODES)
    others = [number for number in numbers if number not in codes]
    low, high, found = min([0, *others]), max([0, *others]), {}
    for code in sorted(codes.intersection(numbers), key=abs):
        gap = max(code - high, low - code) / ((high - low) or 1)
        if code < 0 == low or (kind == "grade" and code - high > 2):
            gap = inf
        if gap > 0.25 and (len(others) >= FEWEST or abs(code) > 100):
            found[code] = gap > 1 or (abs(code) > 9 and numbers.count(code) > 1)
        else:
            low, high = min(low, code), max(high, code)
    return found


def refuse_codes(
    cells: Iterable[tuple[Place, str]],
    kind: str,
    real: Collection[float],
    remarks: Remarks,
    option: str = "add --real {}",
    remedy: str = "empty the cell",
) -> None:
    """Add a problem for each cell of a column that can only hold a code, and a notice for each that
    may. `option` says how a user vouches for a value, which is then among the `real` ones."""
    numbers = [(at, n) for at, text in cells if (n := decimal_number(text)) is not None]
    codes = find_codes((number for _, number in numbers), kind)
    for where, number in numbers:
        if number in codes and number not in real:
            written, is_far = f"{number:.10g}", codes[number]
            remarks.add(
                "problem" if is_far else "notice",
                f'{written} is a usual code for "missing", and lies '
                + ("far from the other values" if is_far else "beyond the others, but is used")
                + f". If it is that, {remedy}. If it is real, {option.format(written)}.",
                at=where,
            )


def refuse_coded_arms(
    cells: Iterable[tuple[Place, str]], real: Collection[float], remarks: Remarks
) -> None:
    """Add a problem for each arm that is all nines, or a negative code. Arms have no range."""
    for where, arm in cells:
        if re.fullmatch(r"-?99+|-9[5-8]?", arm) and float(arm) not in real:
            remedy = f"If it is that, empty the cell. If it is real, add --real {arm}."
            remarks.add(
                "problem", f'the arm {arm} is a usual code for "missing". {remedy}', at=where
            )
