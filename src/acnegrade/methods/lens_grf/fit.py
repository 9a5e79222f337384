"""Training a fusion network on top of each seed's frozen global head."""

import torch
from torch import Tensor

from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.network import GlobalOutput
from acnegrade.methods.inputs import EVALUATION_BATCH
from acnegrade.methods.lens_grf.network import FusionNetwork, FusionOutput, InputSizes, LesionSet
from acnegrade.methods.lens_grf.spec import LensGrf
from acnegrade.methods.loop import Batch, Trainer
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale


def fit_fusion(
    spec: LensGrf, scale: Scale, runtime: Runtime, fold: Fold, features: Features
) -> dict[int, FusionNetwork]:
    """Train a fusion network for each seed. The first seed chooses the shortcut for all."""

    def tensor(store: str, name: str) -> Tensor:
        # Stored fp16 stays fp16 until a batch is drawn.
        return torch.from_numpy(features.array(store, name)).to(runtime.torch_device())

    hidden, global_logits = (tensor("global_head", name) for name in ("hidden", "logits"))
    patches, geometry, count = (tensor("patches", n) for n in ("embedding", "geometry", "count"))
    seeds = list(features.stores["global_head"].facts["seeds"])
    _, views, slots, width = patches.shape
    settings, training = spec.fusion, fold.photos("train")
    sizes, shortcuts = (
        InputSizes(hidden.shape[-1], width, slots),
        settings.shortcuts(len(training), scale),
    )
    epochs = (len(seeds) + len(shortcuts) - 1) * settings.epochs
    trainer = Trainer(fold, views, settings, runtime, Progress("fusion epochs", epochs))

    def train(seed: int, shortcut: bool) -> tuple[FusionNetwork, float]:
        torch.manual_seed(seed)
        network = FusionNetwork(sizes, scale, spec.prior_smoothing, settings, shortcut)
        place = seeds.index(seed)

        def fuse(batch: Batch) -> FusionOutput:
            face = GlobalOutput(hidden[:, place][batch], global_logits[:, place][batch])
            lesions = LesionSet.from_padded(patches[batch], geometry[batch], count[batch.rows])
            return network.forward(face, lesions)

        def loss(batch: Batch, grades: Tensor, counts: Tensor) -> Tensor:
            return network.loss(fuse(batch), grades, counts)

        def logits(rows: Tensor) -> Tensor:
            batches = (Batch(some, torch.zeros_like(some)) for some in rows.split(EVALUATION_BATCH))
            return torch.cat([fuse(batch).logits for batch in batches])

        return network, trainer.fit(network, training, loss, logits)

    first, *others = seeds
    chosen, _ = min((train(first, shortcut) for shortcut in shortcuts), key=lambda pair: pair[1])
    return {first: chosen} | {seed: train(seed, chosen.shortcut)[0] for seed in others}
