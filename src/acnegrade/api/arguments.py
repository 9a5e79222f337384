"""One statement of each option serves a Python function and its command.

The function's signature has the command line's types and help. Here it learns to take Python's
values too, and gives its options to the command.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError

from acnegrade.errors import UserError
from acnegrade.store.frames import Frame, table_source

T = TypeVar("T")


def takes_python_values(function: Callable[..., T]) -> Callable[..., T]:
    """Let a function take a frame for a table, text for a path, one value for a list of them, a
    dict for pairs of KEY=VALUE, and a list for names with commas between."""
    signature, types = inspect.signature(function), get_type_hints(function)

    @wraps(function)
    def call(*args: object, **options: object) -> T:
        given = signature.bind(*args, **options).arguments
        return function(**{name: _converted(name, given[name], types[name]) for name in given})

    return call


def with_options_of(function: Callable[..., object]) -> Callable[[T], T]:
    """Give a command, in its `**options`, those of a function that it does not state itself."""

    def decorate(command: Any) -> Any:
        parameters = inspect.signature(function).parameters | inspect.signature(command).parameters
        command.__signature__ = inspect.Signature(
            [
                parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=_on_disk(parameter))
                for parameter in parameters.values()
                if parameter.kind != parameter.VAR_KEYWORD
            ]
        )
        return command

    return decorate


def _on_disk(parameter: inspect.Parameter) -> object:
    kind, option = get_args(parameter.annotation)
    return Annotated[Path if Frame in get_args(kind) else kind, option]


def _converted(name: str, value: Any, kind: Any) -> object:
    kinds = (kind, *get_args(kind))
    if value is None:
        return None
    if Frame in kinds:
        return table_source(value, name)
    if isinstance(value, Mapping):
        value = [f"{key}={item}" for key in value for item in _as_list(value[key])]
    if any(get_origin(member) is list for member in kinds):
        value = list(map(str, _as_list(value)))
    elif str in kinds:
        value = ",".join(map(str, _as_list(value)))
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise UserError(f"`{name}`: {error.errors()[0]['msg']}.") from error


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
