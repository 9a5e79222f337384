"""One LENS-GRF head, 40 epochs on 1,049 photos, against two slower ways to train it.

The features are random, and the counts are spread as ACNE04's are. The baselines are timed for some
steps, and scaled up.
"""

import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
import timm
import torch
import zarr
from ratios import CONFIG, seconds, show

from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.network import GlobalNetwork, GlobalOutput
from acnegrade.methods.lens_grf.network import FusionNetwork, InputSizes, LesionSet
from acnegrade.methods.model import create_model
from acnegrade.runtime import Runtime, keep_freed_memory, usable_cores
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.tables import write_table

MODEL, SCALE = CONFIG.models["lens_grf"], CONFIG.scales["hayashi"]
TRAINING, PHOTOS, VIEWS = 1049, 1457, 2
STEPS = MODEL.fusion.epochs * -(-TRAINING // MODEL.fusion.batch)
RNG = np.random.default_rng(0)
GRADES = RNG.choice(4, PHOTOS, p=np.array([513, 633, 182, 129]) / PHOTOS)
COUNTS = RNG.integers(np.array([1, 6, 21, 51])[GRADES], np.array([6, 15, 51, 66])[GRADES])


def write_stores(at: Path) -> None:
    names = [f"{number:04d}" for number in range(PHOTOS)]
    splits = ["train"] * TRAINING + ["validation"] * 116 + ["test"] * 292
    rows = [
        {"photo": name, "fold": 0, "split": split, "grade": grade, "count": count}
        for name, split, grade, count in zip(names, splits, GRADES, COUNTS, strict=True)
    ]
    for kind in ("labels", "splits"):
        write_table(at / kind, kind, rows)

    def random(*shape: int) -> np.ndarray:
        return RNG.random(shape, np.float32)

    anchors = (
        {
            "hidden": random(1, VIEWS, 768),
            "logits": random(1, VIEWS, 4),
            "little_skin": np.asarray(False),
        }
        for _ in names
    )
    write_arrays(at / "anchors", "anchors", names, anchors, seeds=[0])
    lesions = (
        {
            "embedding": random(VIEWS, 16, 512).astype("f2"),
            "geometry": random(VIEWS, 16, 5),
            "count": np.asarray(n),
            "lesion_size": random(),
        }
        for n in COUNTS
    )
    write_arrays(at / "lesions", "lesions", names, lesions, cap=300)


def from_the_cache(at: Path, runtime: Runtime) -> None:
    fold, model = Fold.read(at / "splits", at / "labels", 0), create_model(MODEL, SCALE, runtime)
    stores = {
        "global_head": Arrays(at / "anchors", "anchors"),
        "patches": Arrays(at / "lesions", "lesions"),
    }
    features = Features(list(fold.labels), {}, stores)
    model.fit(fold, features)
    model.save(at / "heads")
    list(model.predict(features.of(fold.photos("validation", "test"))))


def a_model(device: torch.device) -> FusionNetwork:
    return FusionNetwork(InputSizes(768, 512, 16), SCALE, 0.08, MODEL.fusion).to(device)


def through_a_data_loader(at: Path, device: torch.device, steps: int = 150) -> float:
    stores = {"anchors": ("hidden", "logits"), "lesions": ("embedding", "geometry")}
    arrays = [
        zarr.open_array(at / store / name) for store, names in stores.items() for name in names
    ]

    class Rows(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return TRAINING

        def __getitem__(self, row: int) -> tuple:
            hidden, logits, patches, geometry = (array[row] for array in arrays)
            return hidden[0, 0], logits[0, 0], patches[0], geometry[0], COUNTS[row], GRADES[row]

    model, loader = a_model(device), torch.utils.data.DataLoader(Rows(), 8, shuffle=True)
    optimiser = torch.optim.AdamW(model.parameters())
    batches = (batch for _ in range(2) for batch in loader)

    def train() -> None:
        for batch in islice(batches, steps):
            hidden, logits, patches, geometry, count, grade = (part.to(device) for part in batch)
            padded = LesionSet(patches, geometry, torch.ones_like(geometry[..., 0]).bool(), count)
            optimiser.zero_grad()
            model.loss(model(GlobalOutput(hidden, logits), padded), grade, count).backward()
            optimiser.step()

    return seconds(train) * STEPS / steps


def through_the_encoders(device: torch.device) -> tuple[float, float]:
    """The whole training, and the cache's cost: one forward pass of every photo and view."""
    face, patch = (
        timm.create_model(name, num_classes=0).to(device)
        for name in ("vit_base_patch16_224", "resnet18")
    )
    head, model = GlobalNetwork(768, 4, MODEL.global_head).to(device), a_model(device)
    optimiser = torch.optim.AdamW(torch.nn.ModuleList([face, patch, head, model]).parameters())
    kept = round(np.minimum(COUNTS, 16).mean())
    photos, patches = (
        torch.rand(8, 3, 224, 224, device=device),
        torch.rand(8 * kept, 3, 80, 80, device=device),
    )
    count = torch.full((8,), kept, device=device)

    def step() -> float:
        lesions = LesionSet.from_padded(
            patch(patches).view(8, kept, -1), torch.rand(8, kept, 5, device=device), count
        )
        loss = model.loss(model(head(face(photos)), lesions), count % 4, count)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    with torch.no_grad():
        forward = seconds(lambda: (face(photos).sum() + patch(patches).sum()).item(), 2)
    return seconds(step, 3) * STEPS, forward * PHOTOS * VIEWS / 8


def main() -> None:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        write_stores(at := Path(scratch))
        runtime = Runtime(at, "auto", usable_cores())
        ours = seconds(lambda: from_the_cache(at, runtime))
        show(
            "against a DataLoader with padded sets",
            ours,
            through_a_data_loader(at, runtime.torch_device()),
        )
    whole, cache = through_the_encoders(runtime.torch_device())
    show("against training through the encoders", ours, whole)
    show("the same, with the cache's cost", ours + cache, whole)
    print(f"The cache pays off after {cache / (whole - ours):.2g} runs.")


if __name__ == "__main__":
    main()
