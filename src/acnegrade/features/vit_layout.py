"""A ViT or DINOv2 saved by the transformers library, renamed for timm's VisionTransformer."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor

# By model type: what each calls timm's layers.
BLOCK_NAMES = {
    "vit": {
        "layernorm_before": "norm1",
        "attention.output.dense": "attn.proj",
        "layernorm_after": "norm2",
        "intermediate.dense": "mlp.fc1",
        "output.dense": "mlp.fc2",
    },
    "dinov2": {
        "attention.output.dense": "attn.proj",
        **{name: name for name in ("norm1", "norm2", "mlp.fc1", "mlp.fc2")},
    },
}


def timm_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    if config["model_type"] == "dinov2":
        own = {"mlp_ratio": config["mlp_ratio"], "init_values": config["layerscale_value"]}
    else:
        own = {"mlp_ratio": config["intermediate_size"] / config["hidden_size"]}
    return {
        **own,
        "img_size": config["image_size"],
        "patch_size": config["patch_size"],
        "embed_dim": config["hidden_size"],
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "act_layer": config["hidden_act"],
        "norm_eps": config["layer_norm_eps"],
    }


def timm_tensors(tensors: Mapping[str, Tensor], config: Mapping[str, Any]) -> dict[str, Tensor]:
    kind, depth = config["model_type"], config["num_hidden_layers"]
    source = {name.removeprefix(f"{kind}."): tensor for name, tensor in tensors.items()}
    renamed = {
        "cls_token": source["embeddings.cls_token"],
        "pos_embed": source["embeddings.position_embeddings"],
    }
    for part in ("weight", "bias"):
        renamed[f"patch_embed.proj.{part}"] = source[
            f"embeddings.patch_embeddings.projection.{part}"
        ]
        renamed[f"norm.{part}"] = source[f"layernorm.{part}"]
        for block in range(depth):
            theirs, ours = f"encoder.layer.{block}", f"blocks.{block}"
            for old, new in BLOCK_NAMES[kind].items():
                renamed[f"{ours}.{new}.{part}"] = source[f"{theirs}.{old}.{part}"]
            renamed[f"{ours}.attn.qkv.{part}"] = torch.cat(
                [
                    source[f"{theirs}.attention.attention.{role}.{part}"]
                    for role in ("query", "key", "value")
                ]
            )
    for block, n in product(range(depth), (1, 2) if kind == "dinov2" else ()):
        renamed[f"blocks.{block}.ls{n}.gamma"] = source[
            f"encoder.layer.{block}.layer_scale{n}.lambda1"
        ]
    return renamed
