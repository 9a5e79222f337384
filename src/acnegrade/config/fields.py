"""The base of all settings, and the types of value that many of them share."""

import os
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapSerializer

T = TypeVar("T")


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        str_strip_whitespace=True,
        validate_default=True,
    )


def _no_repeats(values: tuple[object, ...]) -> tuple[object, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice")
    return values


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower limit comes first")
    return pair


def _path(given: object) -> object:
    """A path with either slash. YAML reads a folder named 2024 as a number."""
    text = str(given).strip() if isinstance(given, str | int) else given
    return text.replace("\\", "/") if isinstance(text, str) and not os.path.lexists(text) else text


AnyCase = BeforeValidator(lambda text: text.strip().lower() if isinstance(text, str) else text)
Distinct = Annotated[tuple[T, ...], AfterValidator(_no_repeats)]
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), AfterValidator(_no_repeats)]
Range = Annotated[tuple[T, T], AfterValidator(_rising)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]
Text = Annotated[str, Field(min_length=1)]
Location = Annotated[Path, BeforeValidator(_path), AfterValidator(Path.expanduser)]
Locations = Annotated[
    OneOrMore[Location],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    WrapSerializer(lambda paths, dump: dump(paths)[0] if len(paths) == 1 else dump(paths)),
]
Share = Annotated[float, Field(ge=0, le=1)]
ProperShare = Annotated[float, Field(gt=0, lt=1)]
Byte = Annotated[int, Field(ge=0, le=255)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Precision = Annotated[Literal["fp32", "bf16"], AnyCase]
EncoderPrecision = Annotated[Literal["fp32", "bf16", "int8", "auto"], AnyCase]
InnerFolds = Annotated[int, Field(ge=1, le=20)]
