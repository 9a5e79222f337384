"""LENS-GRF's fusion, trained on top of each seed's frozen global head."""

from pathlib import Path

import torch
from torch import Tensor

from acnegrade.config.jobs import FusionJob
from acnegrade.models.global_head import GlobalHead
from acnegrade.models.lens_grf import Fused, LensGrf
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.box_table import require_boxes
from acnegrade.store.heads import save_heads
from acnegrade.store.records import Record
from acnegrade.store.tables import write_table
from acnegrade.training.batches import Batch, Examples, Features
from acnegrade.training.fold import Fold
from acnegrade.training.global_model import load_global
from acnegrade.training.loop import fit
from acnegrade.training.predictions import prediction_rows


def train_fusion(
    job: FusionJob,
    labels_table: Path,
    splits: Path,
    faces_store: Path,
    lesions_store: Path,
    global_heads: Path,
    runtime: Runtime,
    heads_out: Path,
    predictions_out: Path,
) -> None:
    device = runtime.torch_device()
    fold = Fold.read(splits, job.fold)
    faces, lesions = Arrays(faces_store, "faces"), Arrays(lesions_store, "lesions")
    require_boxes(job.model, fold.splits, lesions.rows)
    labels = fold.labels(labels_table)
    train, validation = (
        Examples.load(fold.photos(split), labels, faces, lesions, device)
        for split in ("train", "validation")
    )
    anchors = load_global(global_heads, device)
    progress = Progress(f"{job.model} epochs", len(anchors) * job.fusion.epochs)
    models = {
        seed: _trained(job, seed, anchor, train, validation, progress)
        for seed, anchor in anchors.items()
    }

    features = Features(fold.held_out, faces, lesions, device)
    rows: list[Record] = []
    for seed, model in models.items():
        with torch.no_grad():
            outputs = [_fused(model, features, batch) for batch in features.plain()]
        rows += prediction_rows(
            job,
            fold,
            seed,
            torch.cat([fused.logits for fused in outputs]).softmax(-1).tolist(),
            gates=torch.cat([fused.gate for fused in outputs]).tolist(),
            counts=lesions.many("count", fold.held_out).tolist(),
            cap=lesions.facts["cap"],
            little_skin=faces.many("little_skin", fold.held_out).tolist(),
        )
    save_heads(heads_out, models, job)
    write_table(predictions_out, "predictions", rows)


def _trained(
    job: FusionJob,
    seed: int,
    anchor: GlobalHead,
    train: Examples,
    validation: Examples,
    progress: Progress,
) -> LensGrf:
    torch.manual_seed(seed)
    shape = train.features
    model = LensGrf(
        anchor, shape.patch_width, shape.max_lesions, job.scale, job.prior_smoothing, job.fusion
    ).to(shape.device)

    def logits(features: Features, batch: Batch) -> Tensor:
        return _fused(model, features, batch).logits

    def loss(examples: Examples, batch: Batch) -> Tensor:
        fused = _fused(model, examples.features, batch)
        return model.loss(fused, examples.grade[batch.rows], examples.count[batch.rows])

    fit(model, loss, logits, train, validation, job.fusion, progress)
    return model


def _fused(model: LensGrf, features: Features, batch: Batch) -> Fused:
    fused: Fused = model(features.face(batch), features.lesions(batch))
    return fused
