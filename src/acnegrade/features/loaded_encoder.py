"""Turning images into vectors, or into grids of tokens, whatever runs the encoder."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from acnegrade.cohorts.photos import Pixels
from acnegrade.dtypes import Float32Array
from acnegrade.errors import UserError
from acnegrade.networks.network import Network
from acnegrade.runtime import Runtime

if TYPE_CHECKING:
    from acnegrade.features.encoder import Encoder
    from acnegrade.networks.in_torch import TorchNetwork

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
