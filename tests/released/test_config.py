"""A config that sets every key of the first release means the same, once the keys that had no
effect are taken out."""

import re
from functools import reduce

import pytest
import yaml
from released.pinned import V1, cut_to, read_json

from acnegrade.errors import UserError
from acnegrade.settings import leaves
from helpers import config_with

RESOLVED = read_json(V1 / "config/resolved.json")

# The settings that each kind reads. It need not keep the others.
FACES = {"encoder", "mask", "seeds", "global_head"}
BOXES = {"boxes", "rater", "confidence"}
MODELS = {
    "global": FACES,
    "count_rule": {*BOXES, "prior_smoothing"},
    "count_trees": BOXES,
    "lens_grf": {*FACES, *BOXES, "max_lesions", "patch_encoder", "prior_smoothing", "fusion"},
    "cg_haf": {*FACES, *BOXES, "stack"},
    "ordinal": {"boxes", "thresholds", "prior_smoothing"},
}
DETECTORS = {
    "yolo": RESOLVED["detectors"]["yolo"].keys() - {"density"},
    "density": {"density"},
}
READ = {
    "models": {kind: {"kind", "cohort", "ablates", *keys} for kind, keys in MODELS.items()},
    "detectors": {
        kind: {"kind", "cohorts", "max_boxes", *keys} for kind, keys in DETECTORS.items()
    },
}
# Settings that the kind reads, but that another setting of the same entry switches off.
FUSION = ["patch_encoder", "fusion.patch_width", "fusion.gate", "fusion.anchor_weight"]
SWITCHED_OFF = {
    "a_lens_grf": FUSION,
    "an_oracle": [*FUSION, "confidence"],
    "an_heir": FUSION,
    "an_ordinal": ["prior_smoothing"],
    "own_yolo": ["architecture", "backbone"],
    "as_given": ["architecture", "backbone"],
}


@pytest.fixture(scope="module")
def loaded():
    written = yaml.safe_load((V1 / "config/config.yaml").read_text(encoding="utf-8"))
    while idle := keys_without_effect(written):
        for place, heir in idle:
            *parents, key = place.split(".")
            value = reduce(dict.get, parents, written).pop(key)
            if heir:
                path = [*heir.split("."), *parents[2:]]
                reduce(lambda entry, part: entry.setdefault(part, {}), path, written)[key] = value
    return config_with(**written).model_dump(mode="json")


def keys_without_effect(written):
    """Each with the entry to move it to, if the message names one."""
    try:
        config_with(**written)
    except UserError as error:
        return re.findall(r"config, (\S+): has no effect(?:.*Move it to `(\S+)`)?", str(error))
    return []


def test_every_other_section_is_whole(loaded):
    pinned = {section: values for section, values in RESOLVED.items() if section not in READ}
    assert cut_to(loaded, pinned) == pinned


@pytest.mark.parametrize("section", READ)
def test_an_entry_has_the_settings_that_its_kind_reads(loaded, section):
    assert {entry["kind"] for entry in RESOLVED[section].values()} == READ[section].keys()
    for name, pinned in RESOLVED[section].items():
        entry = cut_to(loaded[section][name], pinned)
        kept = entry.keys() | READ[section][pinned["kind"]]
        now, then = dict(leaves(entry)), dict(leaves({key: pinned[key] for key in kept}))
        for key in SWITCHED_OFF.get(name, ()):
            del now[key], then[key]
        assert now == then, name
