"""Values of a JSON file, checked as they are taken. Its keys are in lower case."""

from typing import Any

from acnegrade.sheets.text import identifier, number

Entry = dict[str, Any]


def in_lower_case(pairs: list[tuple[str, Any]]) -> Entry:
    """Two files that were joined by hand repeat a key, and the later list would hide the other."""
    entry: Entry = {}
    for key, value in pairs:
        first = entry.setdefault(key.strip().lower(), value)
        if first is not value and first != value:
            raise ValueError(f"`{key}` is given twice, in any letter case, with different values")
    return entry


def entries(content: Entry, key: str) -> list[Entry]:
    found = content.get(key) or []
    if not isinstance(found, list) or not all(isinstance(entry, dict) for entry in found):
        raise ValueError(f"`{key}` should be a list of objects")
    return found


def part(entry: Entry, key: str) -> Entry:
    """An object that need not be there."""
    found = entry.get(key)
    return found if isinstance(found, dict) else {}


def read_id(entry: Entry, key: str) -> str:
    value = entry.get(key)
    return "" if value is None else identifier(str(value).strip())


def read_size(entry: Entry, *keys: str) -> tuple[float, float]:
    width, height = (number(entry.get(key) or 0, f"`{key}`") for key in keys)
    return width, height


def numbers(values: object, name: str, length: int) -> list[float]:
    if not isinstance(values, list) or len(values) != length:
        raise ValueError(f"{name} should be a list of {length} numbers")
    return [number(value, name) for value in values]


def read_points(entry: Entry) -> list[float]:
    """Its `points`, as x, y, x, y, ..."""
    points = entry.get("points")
    if not isinstance(points, list):
        raise ValueError("it has no `points`")
    return [value for point in points for value in numbers(point, "a point", 2)]
