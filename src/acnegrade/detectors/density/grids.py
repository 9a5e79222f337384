"""Token grids for training, within a budget of memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor

from acnegrade.boxes import Boxes
from acnegrade.cohorts.photos import Photo
from acnegrade.geometry.window import Window
from acnegrade.store.arrays import Arrays
from acnegrade.store.linked import view_array


class TokenGrids:
    """One encoder's grids. They stay on the device while the budget lasts; the rest are read from
    disk each time, which is slower and gives the same."""

    def __init__(
        self, stores: Mapping[str, Path], budget_bytes: float, device: torch.device
    ) -> None:
        self._stores = {cohort: Arrays(path, "tokens") for cohort, path in stores.items()}
        self._held: dict[tuple[str, str, int], Tensor] = {}
        self._left = budget_bytes
        self.device = device
        self.recipes = {cohort: store.facts["recipe"] for cohort, store in self._stores.items()}
        self._windows = {
            cohort: store.many("windows", list(store.rows))
            for cohort, store in self._stores.items()
            if "windows" in store
        }
        self.views: int = max((windows.shape[1] for windows in self._windows.values()), default=1)

    def any_views(self, photos: int) -> list[int]:
        """One for each photo, at random. 0 is the plain view, and the others are worsened."""
        return torch.randint(self.views, [photos]).tolist() if self.views > 1 else [0] * photos

    def shares(self, cohort: str, photo: Photo, boxes: Boxes, view: int = 0) -> Boxes:
        """The photo's boxes, with corners from 0 to 1 of that view's grid."""
        if cohort not in self._windows:
            return boxes.over(photo.width, photo.height)
        row = self._stores[cohort].rows[photo.photo]
        return Window(*self._windows[cohort][row, view].tolist()).shares(boxes)

    def grid(self, cohort: str, photo: Photo, view: int = 0) -> Tensor:
        """(rows, columns, channels), in fp16."""
        key = cohort, photo.photo, view
        if (grid := self._held.get(key)) is None:
            stored = self._stores[cohort].one(view_array(view), photo.photo)
            grid = torch.from_numpy(stored).to(self.device)
            if grid.nbytes <= self._left:
                self._left -= grid.nbytes
                self._held[key] = grid
        return grid

    def moments(self, photos: Sequence[tuple[str, Photo]]) -> tuple[Tensor, Tensor]:
        """Each channel's mean and SD, over these photos' tokens."""
        by_photo = [
            torch.var_mean(self.grid(*shot).float(), (0, 1), correction=0) for shot in photos
        ]
        variances, means = map(torch.stack, zip(*by_photo, strict=True))
        return means.mean(0), (variances.mean(0) + means.var(0, correction=0)).sqrt() + 1e-3
