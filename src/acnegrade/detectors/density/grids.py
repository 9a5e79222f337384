"""One encoder's stored grids of tokens, as training reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.features.window import Window, is_grafted, mirrored
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.cache import view_array

BESIDE = ("windows", "grafts", "from_boxes")


class TokenGrids:
    """A GPU holds the grids while the budget lasts. The rest are read from their files each time,
    which the system keeps in memory for all folds at once. View 0 is the plain one."""

    def __init__(self, stores: Mapping[str, Path], budget_bytes: float, runtime: Runtime) -> None:
        self._stores = {cohort: Arrays(path, "tokens") for cohort, path in stores.items()}
        self._held: dict[tuple[str, str, int], Tensor] = {}
        self.device = runtime.torch_device()
        self._left = 0 if self.device.type == "cpu" else budget_bytes
        self.recipes = {cohort: store.facts["recipe"] for cohort, store in self._stores.items()}
        self._beside = {
            (cohort, photo, name): row
            for cohort, store in self._stores.items()
            for name in filter(store.__contains__, BESIDE)
            for photo, row in zip(store.rows, store.many(name, list(store.rows)), strict=True)
        }
        # Tokens from an encoder in low precision lose nothing more in bf16.
        rough = all(
            store.facts.get("precision", "fp32") != "fp32" for store in self._stores.values()
        )
        self.dtype = torch.bfloat16 if rough and runtime.supports("bf16") else torch.float32

    def views(self, cohort: str, photo: Photo, boxed: bool) -> range:
        """Grafts from boxes that training may not see would give those boxes away."""
        if self._beside.get((cohort, photo.photo, "from_boxes")) and not boxed:
            return range(1)
        return range(1 + len(self._beside.get((cohort, photo.photo, "grafts"), ())))

    def shares(self, cohort: str, photo: Photo, boxes: Boxes, view: int = 0) -> Boxes:
        """Return the photo's boxes, with corners from 0 to 1 of that view's grid."""
        if (windows := self._beside.get((cohort, photo.photo, "windows"))) is None:
            return boxes.over(photo.width, photo.height)
        shares = Window(*windows[view].tolist()).shares(boxes)
        return mirrored(shares) if is_grafted(view) else shares

    def grafts(self, cohort: str, photo: Photo, view: int) -> Boxes:
        if not view:
            return Boxes.of()
        rows = self._beside[cohort, photo.photo, "grafts"][view - 1]
        return Boxes.of(rows[np.isfinite(rows[:, 0])])

    def batch(self, views: Sequence[tuple[str, Photo, int]]) -> tuple[Tensor, Tensor]:
        """Return these views' tokens, (batch, rows, columns, channels), and their means."""
        tokens = torch.stack([self.grid(*view) for view in views])
        return tokens.to(self.dtype), tokens.mean((1, 2), dtype=torch.float32)

    def grid(self, cohort: str, photo: Photo, view: int = 0) -> Tensor:
        """Return a photo's tokens in fp16: (rows, columns, channels)."""
        key = cohort, photo.photo, view
        if (grid := self._held.get(key)) is None:
            stored = self._stores[cohort].one(view_array(view), photo.photo)
            grid = torch.from_numpy(stored).to(self.device)
            if grid.nbytes <= self._left:
                self._left -= grid.nbytes
                self._held[key] = grid
        return grid

    def moments(self, photos: Sequence[tuple[str, Photo]]) -> tuple[Tensor, Tensor]:
        """Return each channel's mean and SD, over these photos' tokens."""
        by_photo = [
            torch.var_mean(self.grid(*item).float(), (0, 1), correction=0) for item in photos
        ]
        variances, means = map(torch.stack, zip(*by_photo, strict=True))
        return means.mean(0), (variances.mean(0) + means.var(0, correction=0)).sqrt() + 1e-3
