"""The weights that a detector starts from: brought, downloaded, or freshly built."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch

from acnegrade.config.jobs import DetectorWeightsJob
from acnegrade.config.schema import RESNET_YOLO
from acnegrade.config.weights import local_detector
from acnegrade.detection.plain_weights import save_plain
from acnegrade.detection.stored_detector import CHECKPOINT_FILE, store_detector
from acnegrade.detection.yolo import open_model, ultralytics
from acnegrade.errors import UserError, first_line
from acnegrade.files import digest, file_sha256
from acnegrade.store.hub import WEIGHTS_FILE, model_file
from acnegrade.store.weights import read_tensors

RESNET_YOLO_FILE = Path(__file__).with_name("resnet18-yolo.yaml")
RESNET_LAYERS = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6}


def fetch_detector(job: DetectorWeightsJob, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        checkpoint = Path(scratch, CHECKPOINT_FILE)
        if job.weights is None:
            source, identity = _build(job, checkpoint)
        else:
            source = job.weights
            shutil.copyfile(local_detector(source) or _download(source, Path(scratch)), checkpoint)
            open_model(checkpoint, source)
            identity = file_sha256(checkpoint)
        store_detector(out, checkpoint, source, identity)
    save_plain(out)


def _download(name: str, folder: Path) -> Path:
    path = folder / name
    try:
        ultralytics().utils.downloads.attempt_download_asset(path)
        cause = "it has none of that name"
    except OSError as error:
        cause = first_line(error)
    if not path.is_file():
        raise UserError(
            f"Cannot get the weights `{name}` from Ultralytics ({cause}). "
            "Check the name and the network, or give the path of a local copy."
        )
    return path


def _build(job: DetectorWeightsJob, checkpoint: Path) -> tuple[str, str]:
    """Save a new model, and return its source and identity.

    The identity comes from the ingredients, since a checkpoint's bytes hold the date. Training
    starts from a checkpoint because a model made from YAML is built again, losing its weights.
    """
    ultralytics()
    torch.manual_seed(job.seed)
    if job.architecture == RESNET_YOLO:
        model = open_model(RESNET_YOLO_FILE)
        backbone = _load_backbone(model, job.backbone)
        source = f"a YOLO head on {job.backbone}"
    else:
        local = local_detector(job.architecture)
        # By a relative name, a user's yolo11n.yaml can lose to the built-in one.
        model = open_model(local.absolute() if local else job.architecture)
        backbone, source = None, f"{job.architecture}, from scratch"
    model.save(checkpoint)
    layers = {key: value for key, value in model.model.yaml.items() if key != "yaml_file"}
    return source, digest([layers, backbone, job.seed])


def _load_backbone(model: Any, weights: str) -> str:
    path = model_file(weights, WEIGHTS_FILE)
    assert path is not None
    renamed = {}
    for name, tensor in read_tensors(path).items():
        layer, _, rest = name.partition(".")
        if layer in RESNET_LAYERS:
            renamed[f"{RESNET_LAYERS[layer]}.{rest}"] = tensor
    try:
        model.model.model[0].m.load_state_dict(renamed)
    except RuntimeError as error:
        raise UserError(f"The detector's `backbone`, {weights}, is not a ResNet-18.") from error
    return file_sha256(path)
