"""The weights stage: fetch an encoder and store it in timm's layout, with its preprocessing."""

import json
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import save
from torch import Tensor

from acnegrade.errors import UserError, first_line
from acnegrade.features.encoder import DESCRIPTION_FILE
from acnegrade.features.timm_encoder import build_network, patch_side
from acnegrade.files import atomic_write, file_sha256
from acnegrade.jobs import EncoderWeightsJob
from acnegrade.networks.in_torch import read_tensors
from acnegrade.store.hub import WEIGHTS_FILE, model_file, pinned_name
from acnegrade.store.records import Record, write_record

TRANSFORMERS_TYPES = ("vit", "dinov2", "dinov2_with_registers")
# What each of them calls the layers of timm's blocks.
VIT_NAMES = {
    "norm1": "layernorm_before",
    "attn.proj": "attention.output.dense",
    "norm2": "layernorm_after",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}
DINOV2_NAMES = {**{name: name for name in VIT_NAMES}, "attn.proj": "attention.output.dense"}
SWIGLU_NAMES = {**DINOV2_NAMES, "mlp.fc1": "mlp.weights_in", "mlp.fc2": "mlp.weights_out"}


def fetch_encoder(job: EncoderWeightsJob, out: Path) -> None:
    config = _read_json(job.weights, "config.json")
    weights_file = model_file(job.weights, WEIGHTS_FILE)
    assert weights_file is not None
    tensors = read_tensors(weights_file)
    try:
        if config.get("model_type") in TRANSFORMERS_TYPES:
            model, tensors = _from_transformers(job, config, tensors)
        else:
            model = _from_timm(job, config)
    except KeyError as error:
        raise UserError(
            f"The weights `{job.weights}` are incomplete: {error} is missing."
        ) from error
    description = {"source": job.weights, "sha256": file_sha256(weights_file), **model}
    description["public"] = pinned_name(job.weights, weights_file)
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
    preprocessing = _read_json(job.weights, "preprocessor_config.json")
    model = {
        "architecture": "vit_base_patch16_224",  # any plain ViT would do: the arguments shape it
        "arguments": _timm_arguments(config),
        "mean": preprocessing["image_mean"],
        "std": preprocessing["image_std"],
        "antialias": config["model_type"] == "dinov2_with_registers",
    }
    return model, _timm_tensors(tensors, config)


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


def _read_json(weights: str, name: str) -> Record:
    path = model_file(weights, name)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({first_line(error)}).") from error


def _timm_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    """Translate the config of a ViT or DINOv2 from transformers for timm's VisionTransformer."""
    if config["model_type"] == "vit":
        own = {"mlp_ratio": config["intermediate_size"] / config["hidden_size"]}
    else:
        own = _dinov2_arguments(config)
    return {
        "img_size": config["image_size"],
        "patch_size": config["patch_size"],
        "embed_dim": config["hidden_size"],
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "act_layer": config["hidden_act"],
        "norm_eps": config["layer_norm_eps"],
        **own,
    }


def _dinov2_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    arguments = {"mlp_ratio": config["mlp_ratio"], "init_values": config["layerscale_value"]}
    if registers := config.get("num_register_tokens"):
        arguments |= {"reg_tokens": registers, "no_embed_class": True}
    if config.get("use_swiglu_ffn"):
        width = config["hidden_size"]
        hidden = (int(int(width * config["mlp_ratio"]) * 2 / 3) + 7) // 8 * 8
        # timm's layer holds the gates too, and rounds its width down.
        arguments |= {"swiglu": True, "act_layer": "silu", "mlp_ratio": (2 * hidden + 0.5) / width}
    return arguments


def _timm_tensors(tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> dict[str, Tensor]:
    kind, depth = config["model_type"], config["num_hidden_layers"]
    source = {name.removeprefix(f"{kind}."): tensor for name, tensor in tensors.items()}
    renamed = {
        "cls_token": source["embeddings.cls_token"],
        "pos_embed": source["embeddings.position_embeddings"],
    }
    if config.get("num_register_tokens"):  # timm then has positions for the patches alone
        renamed["reg_token"] = source["embeddings.register_tokens"]
        renamed["cls_token"] = renamed["cls_token"] + renamed["pos_embed"][:, :1]
        renamed["pos_embed"] = renamed["pos_embed"][:, 1:]
    dinov2_names = SWIGLU_NAMES if config.get("use_swiglu_ffn") else DINOV2_NAMES
    for part in ("weight", "bias"):
        renamed[f"patch_embed.proj.{part}"] = source[
            f"embeddings.patch_embeddings.projection.{part}"
        ]
        renamed[f"norm.{part}"] = source[f"layernorm.{part}"]
        for block in range(depth):
            theirs, ours = f"encoder.layer.{block}", f"blocks.{block}"
            for new, old in (VIT_NAMES if kind == "vit" else dinov2_names).items():
                renamed[f"{ours}.{new}.{part}"] = source[f"{theirs}.{old}.{part}"]
            renamed[f"{ours}.attn.qkv.{part}"] = torch.cat(
                [
                    source[f"{theirs}.attention.attention.{role}.{part}"]
                    for role in ("query", "key", "value")
                ]
            )
    for block, n in product(range(depth), () if kind == "vit" else (1, 2)):
        renamed[f"blocks.{block}.ls{n}.gamma"] = source[
            f"encoder.layer.{block}.layer_scale{n}.lambda1"
        ]
    return renamed
