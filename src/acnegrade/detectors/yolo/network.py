"""An Ultralytics model as a network, its first weights, and its weights as safetensors."""

import atexit
import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from acnegrade.detectors.origin import Origin
from acnegrade.detectors.yolo.spec import RESNET_YOLO, Yolo, local_file
from acnegrade.errors import UserError, first_line
from acnegrade.files import digest, file_sha256
from acnegrade.networks.in_torch import TorchNetwork, read_tensors
from acnegrade.runtime import memory_format
from acnegrade.store.heads import load_heads, save_heads
from acnegrade.store.hub import WEIGHTS_FILE, model_file

RESNET_YOLO_FILE = Path(__file__).with_name("resnet18-yolo.yaml")
RESNET_LAYERS = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6}


@cache
def ultralytics() -> Any:
    """Import Ultralytics, with its network use and its user-wide settings turned off."""
    settings_folder = tempfile.mkdtemp(prefix="acnegrade-yolo-")
    atexit.register(shutil.rmtree, settings_folder, ignore_errors=True)
    os.environ.update(
        YOLO_CONFIG_DIR=settings_folder,
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
    )
    pillows_open = Image.open
    import ultralytics as library
    from ultralytics.utils import SETTINGS, USER_CONFIG_DIR, downloads

    Image.open = pillows_open  # it swaps in one that looks for a plugin when a photo is damaged
    # Its switches are for analytics and for experiment trackers, which upload photos.
    SETTINGS.update({name: False for name, value in SETTINGS.items() if value is True})
    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it fetches this font, for plots that we turn off
    # It strips apostrophes from every checkpoint's path, even that of a file which is there.
    download = downloads.attempt_download_asset
    vars(downloads)["attempt_download_asset"] = lambda file, *rest, **options: (
        str(file) if Path(file).is_file() else download(file, *rest, **options)
    )
    return library


def open_model(path: Path | str, source: str | None = None) -> Any:
    """Open an Ultralytics model, from a checkpoint or an architecture's YAML file."""
    library = ultralytics()
    try:
        model = library.YOLO(str(path), task="detect")
    except Exception as error:  # a damaged file can fail in any way while it is parsed
        raise UserError(
            f"{source or path}: Ultralytics cannot load this detector ({first_line(error)})."
        ) from error
    if model.task != "detect":
        raise UserError(f"{source or path}: a model for the task `{model.task}`, not a detector.")
    return model


class FusedYolo:
    """An Ultralytics model that is made ready for inference, without its predictor."""

    def __init__(self, model: Any, device: torch.device) -> None:
        network, self._head = model.model, model.model.model[-1]
        self._is_detr = "DETR" in type(self._head).__name__
        network.end2end = False  # YOLO26 and YOLOv10 would do without NMS
        self._head.dynamic = True  # or a trace would keep the anchors of one size of image
        network = network.fuse(verbose=False).float()
        self._network = network.to(device, memory_format=memory_format(device))
        self._device = device

    def candidates(self) -> TorchNetwork:
        return TorchNetwork(self._candidates, self._network, self._device, free_axes=(1, 2))

    def framing(self) -> TorchNetwork:
        """Give its coarsest stride and whether it is a DETR, which an export must know too."""
        facts = [[int(self._network.stride.max()), int(self._is_detr)]]
        return TorchNetwork(lambda _: [torch.tensor(facts)], torch.nn.Module(), self._device)

    def _candidates(self, pixels: Tensor) -> list[Tensor]:
        """Find corners, confidences and classes: (images, height, width, 3) -> (images, n, 6)."""
        found = self._network(pixels.permute(0, 3, 1, 2).contiguous().float() / 255)[0]
        if self._is_detr:
            boxes, scores = found[..., :4] * pixels.shape[1], found[..., 4:]
        elif self._head.end2end:  # its checkpoint has lost the other head
            return [found]
        else:
            boxes, scores = found[:, :4].transpose(1, 2), found[:, 4:].transpose(1, 2)
        if not (self._is_detr and hasattr(self._head, "postprocess")):  # which picks the class
            confidence, kind = scores.max(2, keepdim=True)
            scores = torch.cat([confidence, kind.float()], 2)
        centre, half = boxes[..., :2], boxes[..., 2:] / 2
        return [torch.cat([centre - half, centre + half, scores], 2)]


def save_plain(checkpoint: Path, out: Path) -> None:
    """Save a detector as safetensors and JSON, since Ultralytics' checkpoints are pickles."""
    network = open_model(checkpoint).model
    layers = _layers(network)
    # Ultralytics takes the scale from a file's name, and failing that the first that is listed.
    if scale := layers.get("scales") and layers.get("scale"):
        layers["scales"] = {scale: layers["scales"][scale]}
    save_heads(out, {0: network}, {"layers": layers, "names": list(network.names.values())})


def open_plain(path: Path) -> Any:
    states, settings = load_heads(path)
    layers = settings["layers"]
    # Ultralytics evaluates this one text as Python.
    if not re.fullmatch(r"((torch\.)?nn\.\w+\([\d.]*\))?", layers.get("activation") or ""):
        raise UserError(f"{path}: its `activation` is not one of torch's.")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "detector.yaml")
        file.write_text(json.dumps(layers))
        model = open_model(file, str(path))
    try:
        _resize(model.model, states[0])
        model.model.load_state_dict(states[0])
    except (RuntimeError, KeyError) as error:
        raise UserError(
            f"{path}: does not fit the layers that this Ultralytics builds ({first_line(error)})."
        ) from error
    model.model.names = dict(enumerate(settings["names"]))
    model.model.eval()
    return model


def _layers(network: Any) -> dict[str, Any]:
    return {key: value for key, value in network.yaml.items() if key != "yaml_file"}


def _resize(network: nn.Module, state: Mapping[str, Tensor]) -> None:
    """A fine-tuned head keeps the widths of its first classes, which its layers do not tell."""
    for name, tensor in network.state_dict(keep_vars=True).items():
        tensor.data = tensor.new_empty(state[name].shape)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            out, per_group = layer.weight.shape[:2]
            layer.groups = out if layer.groups == layer.out_channels > 1 else layer.groups
            layer.in_channels, layer.out_channels = per_group * layer.groups, out


def first_checkpoint(spec: Yolo, checkpoint: Path) -> Origin:
    """Save the weights that training starts from: brought, downloaded, or freshly built."""
    if spec.weights is None:
        return _build(spec, checkpoint)
    with tempfile.TemporaryDirectory() as scratch:
        given = local_file(spec.weights) or _download(spec.weights, Path(scratch))
        shutil.copyfile(given, checkpoint)
    open_model(checkpoint, spec.weights)
    return Origin(spec.weights, file_sha256(checkpoint))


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


def _build(spec: Yolo, checkpoint: Path) -> Origin:
    """Save a new model.

    The identity comes from the ingredients, since a checkpoint's bytes hold the date. Training
    starts from a checkpoint because a model made from YAML is built again, losing its weights.
    """
    ultralytics()
    torch.manual_seed(spec.training.seed)
    if spec.architecture == RESNET_YOLO:
        model = open_model(RESNET_YOLO_FILE)
        backbone = _load_backbone(model, spec.backbone)
        source = f"a YOLO head on {spec.backbone}"
    else:
        local = local_file(spec.architecture)
        # By a relative name, a user's yolo11n.yaml can lose to the built-in one.
        model = open_model(local.absolute() if local else spec.architecture)
        backbone, source = None, f"{spec.architecture}, from scratch"
    model.save(checkpoint)
    return Origin(source, digest([_layers(model.model), backbone, spec.training.seed]))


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
