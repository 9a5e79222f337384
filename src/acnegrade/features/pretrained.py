"""The weights stage: fetch an encoder and store it in timm's layout, with its preprocessing."""

import json
from pathlib import Path

import timm
from safetensors.torch import save
from torch import Tensor

from acnegrade.config.jobs import EncoderWeightsJob
from acnegrade.errors import UserError, first_line
from acnegrade.features import vit_layout
from acnegrade.features.encoder import build_network, patch_side
from acnegrade.features.stored_encoder import DESCRIPTION_FILE
from acnegrade.files import file_sha256
from acnegrade.store.atomic import atomic_write
from acnegrade.store.hub import WEIGHTS_FILE, model_file, pinned
from acnegrade.store.records import Record, write_record
from acnegrade.store.weights import read_tensors


def fetch_encoder(job: EncoderWeightsJob, out: Path) -> None:
    config = _json(job.weights, "config.json")
    weights_file = model_file(job.weights, WEIGHTS_FILE)
    assert weights_file is not None
    tensors = read_tensors(weights_file)
    try:
        if config.get("model_type") in vit_layout.MODEL_TYPES:
            model, tensors = _from_transformers(job, config, tensors)
        else:
            model = _from_timm(job, config)
    except KeyError as error:
        raise UserError(
            f"The weights `{job.weights}` are incomplete: {error} is missing."
        ) from error
    description = {"source": job.weights, "sha256": file_sha256(weights_file), **model}
    description["public"] = pinned(job.weights, weights_file)
    network = build_network(description, tensors)
    _refuse_cropping(job, patch_side(network))
    description["width"] = getattr(network, "head_hidden_size", network.num_features)
    with atomic_write(out) as folder:
        write_record(folder / DESCRIPTION_FILE, "encoder", description)
        (folder / WEIGHTS_FILE).write_bytes(save(network.state_dict()))


def _refuse_cropping(job: EncoderWeightsJob, patch: int) -> None:
    key, side = ("tile", job.tile) if job.tile else ("size", job.size)
    if side and (rest := side % patch):
        raise UserError(
            f"config, encoders.{job.name}.{key}: `{job.weights}` works in patches of {patch} "
            f"pixels, so of {side} it would miss up to {rest} at the right and the bottom. Use a "
            f"multiple of {patch}, such as {side - rest + patch}."
        )


def _from_transformers(
    job: EncoderWeightsJob, config: Record, tensors: dict[str, Tensor]
) -> tuple[Record, dict[str, Tensor]]:
    preprocessing = _json(job.weights, "preprocessor_config.json")
    model = {
        "architecture": "vit_base_patch16_224",  # any plain ViT would do: the arguments shape it
        "arguments": vit_layout.timm_arguments(config),
        "mean": preprocessing["image_mean"],
        "std": preprocessing["image_std"],
        "antialias": config["model_type"] == "dinov2_with_registers",
    }
    return model, vit_layout.timm_tensors(tensors, config)


def _from_timm(job: EncoderWeightsJob, config: Record) -> Record:
    architecture = config.get("architecture") or job.architecture
    if not architecture:
        raise UserError(
            f"Cannot tell which model the weights `{job.weights}` are for. Use a timm model or a "
            "transformers ViT or DINOv2; for a bare file, set the encoder's `architecture`."
        )
    try:
        registered = timm.get_pretrained_cfg(architecture) if timm.is_model(architecture) else None
    except RuntimeError:  # a known model with an unknown tag
        registered = None
    if registered is None:
        raise UserError(f"timm has no model `{architecture}`, named for `{job.weights}`.")
    # The weights' own statistics; for a bare file, those that timm lists under its name and tag.
    preprocessing = config.get("pretrained_cfg", config) if config else registered.to_dict()
    pooling = {"global_pool": config["global_pool"]} if config.get("global_pool") else {}
    return {
        "architecture": architecture,
        "arguments": {**pooling, **config.get("model_args", {})},
        "mean": list(preprocessing["mean"]),
        "std": list(preprocessing["std"]),
        "antialias": "patch14_dinov2" not in architecture,  # those with registers have `reg4` there
    }


def _json(weights: str, name: str) -> Record:
    path = model_file(weights, name)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)}).") from error
