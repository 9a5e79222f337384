"""LENS-GRF's fusion, trained on top of each seed's frozen global head."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from acnegrade.config.jobs import FusionJob
from acnegrade.models.global_head import Anchor
from acnegrade.models.lens_grf import Fused, LensGrf, Sizes
from acnegrade.models.lesion_set import LesionSet
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.box_table import require_boxes
from acnegrade.store.heads import load_heads, save_heads
from acnegrade.store.records import Record
from acnegrade.store.tables import write_table
from acnegrade.training.batches import Batch, Resident, plain, shuffled
from acnegrade.training.fold import Fold
from acnegrade.training.loop import fit
from acnegrade.training.predictions import prediction_rows


def train_fusion(
    job: FusionJob,
    labels_table: Path,
    splits: Path,
    anchors_store: Path,
    lesions_store: Path,
    runtime: Runtime,
    heads_out: Path,
    predictions_out: Path,
) -> None:
    fold = Fold.read(splits, job.fold)
    anchors, lesions = Arrays(anchors_store, "anchors"), Arrays(lesions_store, "lesions")
    require_boxes(job.model, fold.splits, lesions.rows)
    data = Resident(fold, fold.labels(labels_table), runtime.torch_device())
    hidden, logits = (data.load(anchors, name) for name in Anchor._fields)
    patches, geometry, count = (data.load(lesions, n) for n in ("embedding", "geometry", "count"))
    sizes = Sizes(hidden.shape[-1], patches.shape[-1], patches.shape[-2])
    training, validation = (data.rows(fold.photos(split)) for split in ("train", "validation"))
    seeds, models = anchors.facts["seeds"], {}
    progress = Progress(f"{job.model} epochs", len(seeds) * job.fusion.epochs)

    def run(place: int, seed: int) -> Iterator[Record]:
        torch.manual_seed(seed)
        model = LensGrf(sizes, job.scale, job.prior_smoothing, job.fusion).to(data.device)

        def fused(batch: Batch) -> Fused:
            anchor = Anchor(hidden[:, place][batch], logits[:, place][batch])
            found: Fused = model(
                anchor, LesionSet.of(patches[batch], geometry[batch], count[batch.rows])
            )
            return found

        def loss(batch: Batch) -> Tensor:
            return model.loss(fused(batch), data.grade[batch.rows], data.count[batch.rows])

        @torch.no_grad()
        def answers(rows: Tensor) -> Fused:
            return Fused(*map(torch.cat, zip(*map(fused, plain(rows)), strict=True)))

        def validation_nll() -> Tensor:
            return cross_entropy(answers(validation).logits, data.grade[validation])

        epoch = partial(shuffled, training, patches.shape[1], job.fusion.batch)
        fit(model, epoch, loss, validation_nll, job.fusion, runtime, progress)
        models[seed], photos = model, fold.held_out
        found = answers(data.rows(photos))
        return prediction_rows(
            job,
            fold,
            photos,
            seed,
            found.logits.softmax(-1).cpu(),
            cap=lesions.facts["cap"],
            gate=found.gate.cpu(),
            correction=found.correction.cpu(),
            little_skin=anchors.many("little_skin", photos),
            **{name: lesions.many(name, photos) for name in ("count", "lesion_size")},
        )

    rows = [row for place, seed in enumerate(seeds) for row in run(place, seed)]
    save_heads(heads_out, models, {**job.model_dump(mode="json"), "sizes": sizes})
    write_table(predictions_out, "predictions", rows)


def load_fusion(path: Path, device: torch.device) -> dict[int, LensGrf]:
    states, settings = load_heads(path)
    sizes, models = Sizes(*settings.pop("sizes")), {}
    job = FusionJob.model_validate(settings)
    for seed, state in states.items():
        model = LensGrf(sizes, job.scale, job.prior_smoothing, job.fusion)
        model.load_state_dict(state)
        models[seed] = model.to(device).eval().requires_grad_(False)
    return models
