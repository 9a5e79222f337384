"""An Ultralytics detector as safetensors and JSON, since its own checkpoints are pickles."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from acnegrade.detection.stored_detector import CHECKPOINT_FILE, PLAIN_FILE
from acnegrade.detection.yolo import open_model
from acnegrade.errors import UserError
from acnegrade.store.heads import load_heads, save_heads


def save_plain(folder: Path) -> None:
    network = open_model(folder / CHECKPOINT_FILE).model
    layers = {key: value for key, value in network.yaml.items() if key != "yaml_file"}
    # Ultralytics takes the scale from a file's name, and failing that the first that is listed.
    if scale := layers.get("scales") and layers.get("scale"):
        layers["scales"] = {scale: layers["scales"][scale]}
    save_heads(
        folder / PLAIN_FILE, {0: network}, {"layers": layers, "names": list(network.names.values())}
    )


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
    model.model.load_state_dict(states[0])
    model.model.names = dict(enumerate(settings["names"]))
    model.model.eval()
    return model
