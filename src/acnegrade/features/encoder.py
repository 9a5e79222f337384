"""A stored encoder, which turns images into vectors or grids of tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, tee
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
    from acnegrade.features.timm_encoder import TimmEncoder
    from acnegrade.networks.in_torch import TorchNetwork

DESCRIPTION_FILE = "encoder.json"
GREY = 128
EXPORTED_BATCH = 16


class StoredEncoder:
    """An encoder as the weights stage left it, or as an export holds it. Its weights are loaded
    when it first runs, so a job whose values are all in the cache imports no torch."""

    def __init__(self, folder: Path, size: int, precision: str, runtime: Runtime) -> None:
        self.weights, self.size, self.runtime = folder / WEIGHTS_FILE, size, runtime
        self._description = read_record(folder / DESCRIPTION_FILE, "encoder")
        is_vit = "vit" in self._description["architecture"].partition(".")[0].split("_")[:2]
        if precision == "auto":
            precision = runtime.fastest_precision(with_int8=is_vit)
        self._precision = "fp32" if precision == "int8" and not is_vit else precision
        self._model: TimmEncoder | None = None
        self._networks: dict[str, Network] = {}
        self._grey_tile: dict[str, NDArray[np.float16]] = {}  # its tokens, by network

    @property
    def recipe(self) -> Record:
        """Return all that decides an embedding. Where the weights came from does not."""
        names = ("sha256", "architecture", "arguments", "mean", "std", "antialias")
        stored = {name: self._description[name] for name in names}
        return {"size": self.size, "precision": self._precision, **stored}

    def load(self) -> "TimmEncoder":
        """Build the model in torch, once. An export never does."""
        from acnegrade.features.timm_encoder import TimmEncoder

        if self._model is None:
            self._model = TimmEncoder(
                self._description, self.weights, self.size, self._precision, self.runtime
            )
        return self._model

    def embed(self, images: Iterable[Pixels]) -> Iterator[NDArray[np.float16]]:
        """Yield each image's pooled features: for a ViT, its CLS token."""
        remaining = iter(images)
        while batch := list(islice(remaining, self._batch_size)):
            yield from self._embed_batch(np.stack(batch))

    def embed_groups(self, groups: Iterable[Sequence[Pixels]]) -> Iterator[NDArray[np.float16]]:
        """Yield each group's embeddings: (images, width). All groups form one stream, which keeps
        the batches full however few images each has."""
        groups, streamed = tee(groups)
        embeddings = self.embed(chain.from_iterable(streamed))
        for group in groups:
            rows = list(islice(embeddings, len(group)))
            yield np.stack(rows) if rows else np.empty((0, self._description["width"]), np.float16)

    def activation_map(
        self, image: Pixels, slope_at: Callable[[Float32Array], Float32Array]
    ) -> Float32Array | None:
        """Return the Grad-CAM map of a score, whose gradient at an embedding `slope_at` gives:
        (rows, columns). Only a plain ViT has one, or a model whose maps have channels first."""
        embedding, features = self._embedding(image[None])
        if features.ndim < 3:
            return None
        activation = self._network("activation", lambda: self.load().activation())
        [[heat]] = activation(features, slope_at(embedding.astype(np.float32)))
        return np.asarray(heat)

    def token_grid(
        self, square: Pixels, layers: Sequence[int] | None, skipped: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float16]:
        """Return some layers' normalised features, side by side on the finest of their grids:
        (rows, columns, channels). The image is encoded in tiles of the encoder's size. Those that
        are `skipped` get the features of a grey tile."""
        name = "-".join(["tokens", *map(str, layers or ())])
        tokens = self._network(name, lambda: self.load().tokens(layers))
        across, side = len(square) // self.size, self.size
        tiles = square.reshape(across, side, across, side, 3).swapaxes(1, 2)
        tiles = tiles.reshape(-1, side, side, 3)[slice(None) if skipped is None else ~skipped]
        starts = range(0, len(tiles), self._batch_size)
        maps = np.concatenate([next(tokens(tiles[i : i + self._batch_size])) for i in starts])
        if skipped is not None and skipped.any():
            if name not in self._grey_tile:
                self._grey_tile[name] = next(tokens(np.full_like(tiles[:1], GREY)))
            encoded, maps = maps, self._grey_tile[name].repeat(across**2, axis=0)
            maps[~skipped] = encoded
        _, rows, columns, _ = maps.shape
        grid = maps.reshape(across, across, rows, columns, -1).swapaxes(1, 2)
        return self._finite(grid.reshape(across * rows, across * columns, -1))

    @cached_property
    def _batch_size(self) -> int:
        return EXPORTED_BATCH if is_exported(self.weights) else self.load().batch_size

    def _embed_batch(self, batch: NDArray[np.uint8]) -> NDArray[np.float16]:
        try:
            return self._finite(next(self._embedding(batch)))
        except MemoryError:
            if len(batch) == 1:
                raise
        self._batch_size = len(batch) // 2
        return np.concatenate([self._embed_batch(half) for half in np.array_split(batch, 2)])

    @property
    def _embedding(self) -> Network:
        return self._network("embedding", lambda: self.load().embedding())

    def _network(self, name: str, build: Callable[[], "TorchNetwork"]) -> Network:
        return self._networks.setdefault(name, Network(name, [self.weights], build, self.runtime))

    def _finite(self, features: NDArray[np.float16]) -> NDArray[np.float16]:
        if not np.isfinite(features).all():
            source = self._description["source"]
            raise UserError(f"The encoder `{source}` gives values that fp16 cannot hold.")
        return features
