"""The registry of methods and of detectors: a kind is a folder with a `spec.py` in it."""

import inspect
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

from acnegrade.settings import Settings, did_you_mean, match_name

T = TypeVar("T")


class Kind(Settings):
    """The settings of one model or detector. A kind is a subclass that gives `kind` a default."""

    version: ClassVar[int] = 1  # raise it when a change of the kind's code alters its results

    kind: str

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """Return the kinds in the folders beside this class's module, by name."""
        return _registry(cls)

    @classmethod
    def parse_kind(cls, values: Any) -> Any:
        """Parse values as the kind that they name, and drop those that it does not read."""
        if not isinstance(values, Mapping):
            return values
        kinds = cls.kinds()
        if (name := match_name(values.get("kind"), kinds)) not in kinds:
            raise ValueError(f"no such kind {did_you_mean(name, kinds).removesuffix('.')}")
        own = {key: value for key, value in values.items() if key in kinds[name].model_fields}
        return kinds[name].model_validate({**own, "kind": name})

    @classmethod
    def folder(cls) -> Path:
        return Path(inspect.getfile(cls)).parent

    @classmethod
    def module(cls, name: str) -> ModuleType:
        """Import another file of the kind's folder. That waits until now, as it may need torch."""
        return import_module(f"{cls.__module__.rpartition('.')[0]}.{name}")

    def unread(self) -> dict[str, str]:
        """Map the dotted path of each setting that other settings make idle to the reason."""
        return {}


def subclasses_in(module: ModuleType, base: type[T]) -> list[type[T]]:
    classes = (found for found in vars(module).values() if inspect.isclass(found))
    return [c for c in classes if c.__module__ == module.__name__ and issubclass(c, base)]


@cache
def _registry(base: type[Kind]) -> dict[str, Any]:
    kinds: dict[str, type[Kind]] = {}
    for file in sorted(base.folder().glob("*/spec.py")):
        for kind in subclasses_in(base.module(f"{file.parent.name}.spec"), base):
            if (field := kind.model_fields["kind"]).is_required():
                continue  # a base of other kinds
            if kinds.setdefault(field.default, kind) is not kind:
                raise TypeError(f"{file}: the kind `{field.default}` is taken already.")
    return kinds
