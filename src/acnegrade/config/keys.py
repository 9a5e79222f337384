"""The keys of a file of settings as they were written: evened out in case, or refused."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from acnegrade.sheets.text import plain

ANY = "*"  # stands for the names that users give to their entries
Keys = dict[str, Any]  # the valid keys, each with the keys below it, or None for a plain value


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge as Snakemake merges config files: mappings by key, all else by replacement."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if nested else value
    return merged


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each plain value, with its keys joined by dots."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def known_name(name: object, valid: Iterable[str]) -> str:
    """The valid name that differs from this one in letter case or stray spaces at most."""
    return next((known for known in valid if plain(known) == plain(str(name))), str(name).strip())


def nearest(name: object, valid: Iterable[str]) -> str:
    choices = sorted(valid)
    close = get_close_matches(str(name).lower(), choices, n=1, cutoff=0.5)
    advice = f"Did you mean `{close[0]}`?" if close else f"Choose from {', '.join(choices)}."
    return f"`{name}`. {advice}"


def schema_keys(kind: Any) -> Keys | None:
    if get_origin(kind) is dict and (inner := schema_keys(get_args(kind)[1])):
        return {ANY: inner}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {name: schema_keys(field.annotation) for name, field in kind.model_fields.items()}
    return None


def with_known_keys(values: Any, keys: Keys | None, place: list[str], problems: list[str]) -> Any:
    """`place` is the file's name, and then the keys that lead to these values."""
    if keys is None:
        return values
    where, named = f"{place[0]}, {'.'.join(place[1:])}".removesuffix(", "), ANY in keys
    if not isinstance(values, Mapping):
        expected = "a mapping of names to settings" if named else "`key: value` settings"
        if not (named and values is None):
            problems.append(f"{where}: expected {expected}, not {values!r}.")
        return {}
    known: dict[str, Any] = {}
    for written, value in values.items():
        key = known_name(written, known if named else keys)
        if not (named or key in keys):
            problems.append(f"{where}: unknown key {nearest(written, keys)}")
            continue
        if not (named and value is None):
            value = with_known_keys(value, keys[ANY if named else key], [*place, key], problems)
        # Snakemake leaves a user's `Study` beside the default `study`, and after it, so it wins.
        known = merge(known, {key: value})
    return known
