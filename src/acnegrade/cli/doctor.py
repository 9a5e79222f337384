"""`acnegrade doctor`: what could stop a run on this machine, and what to do about it."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from typer import Exit

from acnegrade.api.options import ConfigFiles
from acnegrade.cohorts.discovery import PHOTO_SUFFIXES, find_files
from acnegrade.errors import UserError
from acnegrade.runtime import Runtime, gpu_fault
from acnegrade.settings import Settings, leaves, local_encoder, project_settings
from acnegrade.workflow.job_settings import JobSettings
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study

OLDEST_CONDA = (24, 7, 1)
FIXED_GB = 2  # weights and their copies
MB_PER_PHOTO = {False: 0.5, True: 5.5}  # by whether grids of tokens are kept


class Check(NamedTuple):
    level: str  # ok, note or problem
    topic: str
    text: str


def doctor(configfile: ConfigFiles = None) -> None:
    """Check conda, the config, the device, weights and disk. The exit status is 1 for a problem."""
    checks = list(_checks(project_settings(configfile)))
    for level, topic, text in checks:
        print(f"{level:<8}{topic}: {text}")
    raise Exit(any(check.level == "problem" for check in checks))


def _checks(settings: Mapping[str, Any]) -> Iterator[Check]:
    yield _conda()
    try:
        study = Study(load_config(settings))
        JobSettings(study).check()
    except UserError as error:
        cause = re.sub(r"^config[:,] ", "", str(error))
        advice = "Mend that, and the device, weights and disk are checked too."
        yield Check("problem", "config", f"{cause} {advice}")
        return
    yield Check("ok", "config", f"the study {study.config.study}, with {len(study.models)} models.")
    yield from (check(study) for check in (_device, _weights, _disk))


def _conda() -> Check:
    advice = (
        "--use-conda needs conda 24.7.1 or later, such as Miniforge's. Without it, jobs use this "
        "Python."
    )
    if (conda := shutil.which("conda")) is None:
        return Check("note", "conda", f"not found. {advice}")
    said = subprocess.run([conda, "--version"], capture_output=True, text=True).stdout.strip()
    if tuple(map(int, re.findall(r"\d+", said)[:3])) < OLDEST_CONDA:
        return Check("note", "conda", f"`{said}` is too old. {advice}")
    return Check("ok", "conda", f"{said}.")


def _device(study: Study) -> Check:
    config = study.config
    runtime = Runtime(config.cache, config.device, 1)
    used: list[Settings] = [*study.models.values(), *study.detectors.values()]
    used += [config.encoders[name] for name in study.encoders()]
    precisions = {
        value
        for spec in used
        for key, value in leaves(spec.model_dump())
        if key.endswith("precision")
    }
    if config.device == "auto" and (fault := gpu_fault()):
        advice = "To do without the GPU, set `device: cpu`."
        return Check("problem", "device", f"{fault} {advice}")
    try:
        device = runtime.torch_device()
        for precision in precisions:
            runtime.dtype(precision)
    except UserError as error:
        return Check("problem", "device", f"{error} On a cluster, check this on a compute node.")
    return Check("ok", "device", f"{device.type}.")


def _weights(study: Study) -> Check:
    public = (n for n in study.encoders() if not local_encoder(study.config.encoders[n].weights))
    folders = {name: study.path("encoder_weights", encoder=name) for name in public}
    folders |= {n: study.path("detector_weights", detector=n) for n in study.pretrained_detectors()}
    if missing := [name for name, folder in folders.items() if not Path(folder).is_dir()]:
        advice = "With the network on, run the target `weights`."
        return Check("note", "weights", f"not fetched yet: {', '.join(missing)}. {advice}")
    return Check("ok", "weights", "all are here, so a run needs no network.")


def _disk(study: Study) -> Check:
    real = (source.files.folder for source in study.sources.values() if not source.cohort.synthetic)
    photos = sum(len(find_files(folder, PHOTO_SUFFIXES)) for folder in real)
    keeps_tokens = any(detector.token_encoders for detector in study.detectors.values())
    needed = FIXED_GB + photos * MB_PER_PHOTO[keeps_tokens] / 1000
    free = []
    for key, folder in [("results", study.config.results), ("cache", study.config.cache)]:
        nearest = next(filter(Path.exists, (folder.absolute(), *folder.absolute().parents)))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            advice = f"Set `{key}` to another folder."
            return Check("problem", "disk", f"{nearest} cannot be written to. {advice}")
        free.append(shutil.disk_usage(nearest).free / 1e9)
    text = f"{min(free):.0f} GB are free, and the whole study needs about {needed:.0f} GB."
    if min(free) < needed:
        advice = "Move `results` and `cache`, or see `acnegrade cache prune`."
        return Check("problem", "disk", f"{text} {advice}")
    return Check("ok", "disk", text)
