"""A stored encoder, which turns images into vectors or grids of tokens, in torch or ONNX Runtime."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError
from acnegrade.networks.network import Network, is_exported
from acnegrade.runtime import Runtime
from acnegrade.store.hub import WEIGHTS_FILE
from acnegrade.store.records import Record, read_record

if TYPE_CHECKING:
    from acnegrade.features.timm_encoder import Encoder
    from acnegrade.networks.in_torch import TorchNetwork


# MERGED features.loaded_encoder: Turning images into vectors, or into grids of tokens, whatever runs the encoder.

GREY = 128
EXPORTED_BATCH = 16


class LoadedEncoder:
    def __init__(
        self, model: "Encoder | None", weights: Path, source: str, size: int, runtime: Runtime
    ) -> None:
        """An exported encoder has no `model` in torch."""
        self._model, self._weights, self._runtime = model, weights, runtime
        self._source, self._size = source, size
        self._batch = model.batch if model else EXPORTED_BATCH
        self._networks: dict[str, Network] = {}
        self._grey: dict[str, NDArray[np.float16]] = {}  # by network

    def embed(self, images: Iterable[Pixels]) -> Iterator[NDArray[np.float16]]:
        """Each image's pooled features: for a ViT, its CLS token."""
        remaining = iter(images)
        while batch := list(islice(remaining, self._batch)):
            yield from self._embed_batch(np.stack(batch))

    def _embed_batch(self, batch: NDArray[np.uint8]) -> NDArray[np.float16]:
        try:
            return self._finite(next(self._embedding(batch)))
        except MemoryError:
            if len(batch) == 1:
                raise
        self._batch = len(batch) // 2
        return np.concatenate([self._embed_batch(half) for half in np.array_split(batch, 2)])

    def activation_map(
        self, image: Pixels, slope_at: Callable[[Float32Array], Float32Array]
    ) -> Float32Array | None:
        """Grad-CAM: where the last features speak for a score, whose gradient at an embedding
        `slope_at` gives: (rows, columns). None for an encoder that is neither a plain ViT nor
        gives maps with channels first."""
        embedding, features = self._embedding(image[None])
        if features.ndim < 3:
            return None
        activation = self._network("activation", lambda model: model.activation())
        [[heat]] = activation(features, slope_at(embedding.astype(np.float32)))
        return np.asarray(heat)

    def token_grid(
        self, square: Pixels, layers: Sequence[int] | None, skipped: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float16]:
        """Some layers' normalised features, side by side on the finest of their grids: (rows,
        columns, channels). The image is encoded in tiles of the encoder's size. Those that are
        `skipped` get the features of a grey tile."""
        name = "-".join(["tokens", *map(str, layers or ())])
        tokens = self._network(name, lambda model: model.tokens(layers))
        across, side = len(square) // self._size, self._size
        tiles = (
            square.reshape(across, side, across, side, 3).swapaxes(1, 2).reshape(-1, side, side, 3)
        )
        tiles = tiles if skipped is None else tiles[~skipped]
        parts = range(0, len(tiles), self._batch)
        maps = np.concatenate([next(tokens(tiles[i : i + self._batch])) for i in parts])
        if skipped is not None and skipped.any():
            if name not in self._grey:
                self._grey[name] = next(tokens(np.full_like(tiles[:1], GREY)))
            encoded, maps = maps, self._grey[name].repeat(across**2, axis=0)
            maps[~skipped] = encoded
        _, rows, columns, _ = maps.shape
        grid = maps.reshape(across, across, rows, columns, -1).swapaxes(1, 2)
        return self._finite(grid.reshape(across * rows, across * columns, -1))

    @property
    def _embedding(self) -> Network:
        return self._network("embedding", lambda model: model.embedding())

    def _network(self, name: str, part: Callable[["Encoder"], "TorchNetwork"]) -> Network:
        def build() -> "TorchNetwork":
            assert self._model is not None
            return part(self._model)

        return self._networks.setdefault(name, Network(name, [self._weights], build, self._runtime))

    def _finite(self, features: NDArray[np.float16]) -> NDArray[np.float16]:
        if not np.isfinite(features).all():
            raise UserError(f"The encoder `{self._source}` gives values that fp16 cannot hold.")
        return features


# MERGED features.stored_encoder: An encoder as the weights stage left it. Torch is imported only if it has to run.

DESCRIPTION_FILE = "encoder.json"


class StoredEncoder:
    def __init__(self, folder: Path, size: int, precision: str = "fp32") -> None:
        self.weights = folder / WEIGHTS_FILE
        self.size = size
        self._loaded: LoadedEncoder | None = None
        self._description = read_record(folder / DESCRIPTION_FILE, "encoder")
        self.width: int = self._description["width"]
        self._is_vit = "vit" in self._description["architecture"].partition(".")[0].split("_")[:2]
        self._precision = "fp32" if precision == "int8" and not self._is_vit else precision

    @classmethod
    def on(cls, runtime: Runtime, folder: Path, size: int, precision: str) -> "StoredEncoder":
        """This one also takes `auto`."""
        if precision == "auto":
            precision = runtime.fastest_precision(with_int8=cls(folder, size)._is_vit)
        return cls(folder, size, precision)

    @property
    def recipe(self) -> Record:
        """All that decides an embedding. Where the weights came from does not."""
        names = ("sha256", "architecture", "arguments", "mean", "std")
        stored = {name: self._description[name] for name in names}
        resized = self.size != stored["arguments"].get("img_size")
        if resized and not self._description.get("antialias", True):
            stored["antialias"] = False
        return {"size": self.size, "precision": self._precision, **stored}

    def load(self, runtime: Runtime) -> LoadedEncoder:
        if self._loaded is None:
            model = None if is_exported(self.weights) else self._in_torch(runtime)
            source = self._description["source"]
            self._loaded = LoadedEncoder(model, self.weights, source, self.size, runtime)
        return self._loaded

    def _in_torch(self, runtime: Runtime) -> "Encoder":
        from acnegrade.features.timm_encoder import Encoder
        from acnegrade.networks.in_torch import read_tensors

        if self._precision == "int8":
            runtime = replace(runtime, device="cpu")
        device, dtype = runtime.torch_device(), runtime.dtype(self._precision)
        model = Encoder(self._description, read_tensors(self.weights), self.size, device, dtype)
        if self._precision == "int8":
            model.round_to_int8(runtime.threads)
        return model
