"""Ablations: a change from `ablations`, applied to a model, is the model MODEL.CHANGE."""

from collections.abc import Mapping
from typing import Any

from acnegrade.config.keys import known_name, merge
from acnegrade.config.schema import Config


def add_ablations(config: dict[str, Any], ablations: Mapping[str, Mapping[str, Any]]) -> None:
    """Add those that `ablate` or `run` asks for to the models, whose defaults are filled in."""
    models = config["models"]

    def listed(key: str, valid: list[str]) -> list[str]:
        return [known_name(n, valid) for n in config[key]] if isinstance(config[key], list) else []

    whole = listed("ablate", list(models))
    for name, model in list(models.items()):
        for label, change in ablations.get(known_name(model["kind"], ablations), {}).items():
            if (new := f"{name}.{label}") in listed("run", [new]) or name in whole:
                models.setdefault(new, merge(model, {**change, "ablates": name}))


def with_ablations(config: Config) -> tuple[str, ...]:
    ablations = [name for name, model in config.models.items() if model.ablates in config.ablate]
    return tuple(dict.fromkeys([*config.run, *ablations]))
