"""A frozen timm model in torch, and the networks that are made of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import timm
import torch
from timm.layers.mlp import SwiGLUPacked
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import Block, VisionTransformer
from torch import Tensor, nn
from torch.nn.functional import interpolate, layer_norm

from acnegrade.errors import UserError, first_line, some
from acnegrade.networks.in_torch import TorchNetwork, directional_derivative, read_tensors
from acnegrade.runtime import Runtime, memory_format

BATCH_PIXELS = {"cpu": 9 * 224**2, "cuda": 64 * 224**2, "mps": 16 * 224**2}


class TimmEncoder:
    def __init__(
        self,
        description: Mapping[str, Any],
        weights: Path,
        size: int,
        precision: str,
        runtime: Runtime,
    ) -> None:
        device = (replace(runtime, device="cpu") if precision == "int8" else runtime).torch_device()
        dtype = runtime.dtype(precision)
        network: Any = build_network(description, read_tensors(weights))
        if not description["antialias"]:
            _resize_without_antialiasing(network, size)
        elif hasattr(network, "set_input_size"):
            network.set_input_size(img_size=(size, size))
        elif network.pretrained_cfg.get("fixed_input_size"):
            native = network.pretrained_cfg["input_size"][-1]
            if size != native:
                raise UserError(f"The encoder `{description['source']}` needs `size: {native}`.")
        self._network = network.to(device, dtype, memory_format=memory_format(device))
        self._dtype, self._device = dtype, device
        self._mean = torch.tensor(description["mean"], device=device).view(3, 1, 1)
        self._std = torch.tensor(description["std"], device=device).view(3, 1, 1)
        self._source = description["source"]
        self.batch_size = max(1, BATCH_PIXELS[device.type] // size**2)
        self._wrap: Callable[..., TorchNetwork] = TorchNetwork
        if precision == "int8":
            from acnegrade.networks.tracing import TracedNetwork, to_int8  # it needs onnx

            to_int8(network.blocks[:-1])  # Grad-CAM needs the gradient of the last block
            self._wrap = partial(TracedNetwork, threads=runtime.threads)

    def embedding(self) -> TorchNetwork:
        return self._wrap(self._embedding, self._network, self._device)

    def activation(self) -> TorchNetwork:
        return TorchNetwork(self._activation, self._network, self._device, takes_gradients=True)

    def tokens(self, layers: Sequence[int] | None) -> TorchNetwork:
        return self._wrap(partial(self._tokens, layers), self._network, self._device)

    def _embedding(self, pixels: Tensor) -> list[Tensor]:
        """Return the pooled features, and the last ones that have a place in the image. Where
        those are not known, it is the pooled ones again."""
        network, block, seen = self._network, self._last_block(), list[Tensor]()
        try:
            if block is not None:
                watching = block.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
                with watching, self._cls_token_only():
                    return [network(self._input(pixels)).half(), *seen]
            maps = network.forward_features(self._input(pixels))
            pooled = network.forward_head(maps)
        except AssertionError as error:
            raise self._misfit("`size`", error) from error
        channels_first = maps.ndim == 4 and maps.shape[1] == network.num_features
        return [pooled.half(), maps if channels_first else pooled]

    def _activation(self, features: Tensor, slope: Tensor) -> list[Tensor]:
        """Compute Grad-CAM from the last features and a score's gradient at the pooled ones."""
        network, block = self._network, self._last_block()

        def pooled(last: Tensor) -> Tensor:
            last = last.to(self._dtype)
            embedding: Tensor = network.forward_head(network.norm(block(last)) if block else last)
            return embedding.float()

        both = torch.stack([features, directional_derivative(pooled, features, slope)])
        if block is not None:
            both = both[:, :, network.num_prefix_tokens :]
            both = both.unflatten(2, network.patch_embed.grid_size)
        else:
            both = both.permute(0, 1, 3, 4, 2)
        return [(both[0] * both[1].mean((1, 2), keepdim=True)).sum(-1).relu()]

    def _cls_token_only(self) -> AbstractContextManager[object]:
        """Let the other tokens skip the MLP of a ViT's last block, since they are not read."""
        if (block := self._last_block()) is None:
            return nullcontext()
        hook: AbstractContextManager[object] = block.norm2.register_forward_pre_hook(
            lambda _, given: given[0][:, :1]
        )
        return hook

    def _last_block(self) -> Any:
        network = self._network
        plain = type(network) is VisionTransformer and network.global_pool == "token"
        return network.blocks[-1] if plain and type(network.blocks[-1]) is Block else None

    def _tokens(self, layers: Sequence[int] | None, pixels: Tensor) -> list[Tensor]:
        """Return the layers' features: (images, rows, columns, channels)."""
        if not hasattr(self._network, "forward_intermediates"):
            raise UserError(f"timm gives no feature maps for the encoder `{self._source}`.")
        try:
            maps = self._network.forward_intermediates(
                self._input(pixels),
                indices=[layer - 1 for layer in layers] if layers else 1,
                stop_early=True,
                intermediates_only=True,
            )
        except AssertionError as error:
            raise self._misfit("`layers` or `size`", error) from error
        shapes = [tuple(map(int, grid.shape[1:])) for grid in maps]  # a trace makes them tensors
        finest, normalised = max(shape[1:] for shape in shapes), []
        for grid, shape in zip(maps, shapes, strict=True):
            fine = grid if shape[1:] == finest else interpolate(grid, finest, mode="bilinear")
            normalised.append(layer_norm(fine.permute(0, 2, 3, 1).float(), shape[:1]))
        return [torch.cat(normalised, -1).half()]

    def _misfit(self, settings: str, error: AssertionError) -> UserError:
        return UserError(
            f"The encoder `{self._source}` does not fit its {settings} ({first_line(error)})."
        )

    def _input(self, pixels: Tensor) -> Tensor:
        """Turn bytes of shape (images, height, width, 3) into the encoder's input."""
        return ((pixels.permute(0, 3, 1, 2) / 255 - self._mean) / self._std).to(self._dtype)


def build_network(description: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> nn.Module:
    """Build the model without its classifier. Weights that do not fit it exactly are an error."""
    arguments = {**description["arguments"], "num_classes": 0}
    if "norm_eps" in arguments:
        arguments["norm_layer"] = partial(nn.LayerNorm, eps=arguments.pop("norm_eps"))
    if arguments.pop("swiglu", False):
        arguments["mlp_layer"] = SwiGLUPacked
    network: Any = timm.create_model(description["architecture"], pretrained=False, **arguments)
    classifier = network.pretrained_cfg.get("classifier") or ()
    layers = [classifier] if isinstance(classifier, str) else classifier
    dropped = tuple(f"{layer}." for layer in layers)
    expected = {name: tensor.shape for name, tensor in network.state_dict().items()}
    given = {n: t for n, t in tensors.items() if n in expected or not n.startswith(dropped)}
    misfits = [
        name
        for name in sorted(expected.keys() | given.keys())
        if (name not in given or given[name].shape != expected.get(name))
        and not name.endswith("num_batches_tracked")
    ]
    if misfits:
        raise UserError(
            f"The weights `{description['source']}` do not fit {description['architecture']}: "
            f"they differ in {some(misfits, most=3)}. Check `architecture`."
        )
    network.load_state_dict(given, strict=False)
    return network.eval()  # type: ignore[no-any-return]


def patch_side(network: nn.Module) -> int:
    """Return a ViT's patch size, or what a ConvNeXt's stages add up to. The layers that cut an
    image into patches drop what is left over, whereas a ResNet pads."""
    return prod(
        layer.stride[0]
        for name, layer in network.named_modules()
        if type(layer) is nn.Conv2d and layer.kernel_size == layer.stride and "attn" not in name
    )


def _resize_without_antialiasing(network: Any, size: int) -> None:
    """timm would smooth the position embeddings, which the makers of ViT and DINOv2 do not."""
    positions, grid = network.pos_embed.data, network.patch_embed.grid_size
    network.set_input_size(img_size=(size, size))
    network.pos_embed.data = resample_abs_pos_embed(
        positions, network.patch_embed.grid_size, grid, antialias=False
    )
