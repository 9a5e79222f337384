"""Training a fusion network on top of each seed's frozen global head."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from acnegrade.methods.features import Features
from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.network import GlobalOutput
from acnegrade.methods.lens_grf.network import Fused, FusionNetwork, LesionSet, Sizes
from acnegrade.methods.lens_grf.spec import LensGrf
from acnegrade.methods.loop import Batch, Targets, fit, plain, shuffled
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.scale import Scale


class Tensors:
    """The features, on the device. Stored fp16 stays fp16 until a batch is drawn."""

    def __init__(self, features: Features, device: torch.device) -> None:
        def tensor(store: str, name: str) -> Tensor:
            return torch.from_numpy(features.array(store, name)).to(device)

        self.seeds: list[int] = list(features.stores["global_head"].facts["seeds"])
        self.hidden, self.logits = tensor("global_head", "hidden"), tensor("global_head", "logits")
        self.patches, self.geometry = tensor("patches", "embedding"), tensor("patches", "geometry")
        self.count = tensor("patches", "count")

    def fused(self, network: FusionNetwork, seed: int, batch: Batch) -> Fused:
        place = self.seeds.index(seed)
        face = GlobalOutput(self.hidden[:, place][batch], self.logits[:, place][batch])
        lesions = LesionSet.from_padded(
            self.patches[batch], self.geometry[batch], self.count[batch.rows]
        )
        fused: Fused = network(face, lesions)
        return fused


def fit_fusion(
    spec: LensGrf, scale: Scale, runtime: Runtime, fold: Fold, features: Features
) -> dict[int, FusionNetwork]:
    """Train a fusion network for each seed."""
    settings, targets = spec.fusion, Targets(fold, runtime.torch_device())
    data = Tensors(features, targets.device)
    _, views, slots, width = data.patches.shape
    sizes = Sizes(data.hidden.shape[-1], width, slots)
    training, validation = (targets.rows(fold.photos(s)) for s in ("train", "validation"))
    shortcuts = settings.shortcuts(len(training), scale)
    rounds = len(data.seeds) + len(shortcuts) - 1
    progress = Progress("fusion epochs", rounds * settings.epochs)

    def trained(seed: int, shortcut: bool) -> tuple[FusionNetwork, float]:
        torch.manual_seed(seed)
        network = FusionNetwork(sizes, scale, spec.prior_smoothing, settings, shortcut)
        network.to(targets.device)

        def loss(batch: Batch) -> Tensor:
            fused = data.fused(network, seed, batch)
            return network.loss(fused, targets.grade[batch.rows], targets.count[batch.rows])

        def validation_nll() -> Tensor:
            logits = [data.fused(network, seed, batch).logits for batch in plain(validation)]
            return cross_entropy(torch.cat(logits), targets.grade[validation])

        epoch = partial(shuffled, training, views, settings.batch)
        return network, fit(network, epoch, loss, validation_nll, settings, runtime, progress)

    first, *others = data.seeds  # the first seed chooses for all
    chosen, _ = min((trained(first, shortcut) for shortcut in shortcuts), key=lambda pair: pair[1])
    return {first: chosen} | {seed: trained(seed, chosen.shortcut)[0] for seed in others}
