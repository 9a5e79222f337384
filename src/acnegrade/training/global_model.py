"""The global head: a model of its own, and the anchor of fusion."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from acnegrade.config.jobs import GlobalJob, ModelJob
from acnegrade.models.global_head import GlobalHead
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays
from acnegrade.store.heads import load_heads, save_heads
from acnegrade.store.records import Record
from acnegrade.store.tables import write_table
from acnegrade.training.batches import Batch, Examples, Features
from acnegrade.training.fold import Fold
from acnegrade.training.loop import fit
from acnegrade.training.predictions import prediction_rows


def train_global(
    job: GlobalJob, labels_table: Path, splits: Path, faces_store: Path, runtime: Runtime, out: Path
) -> None:
    device = runtime.torch_device()
    fold = Fold.read(splits, job.fold)
    labels, faces = fold.labels(labels_table), Arrays(faces_store, "faces")
    train, validation = (
        Examples.load(fold.photos(split), labels, faces, None, device)
        for split in ("train", "validation")
    )
    progress = Progress("global head epochs", len(job.seeds) * job.head.epochs)

    def trained(seed: int) -> GlobalHead:
        torch.manual_seed(seed)
        head = GlobalHead(train.features.face_width, len(job.scale.grades), job.head).to(device)

        def logits(features: Features, batch: Batch) -> Tensor:
            z_g: Tensor = head(features.face(batch))[1]
            return z_g

        def loss(examples: Examples, batch: Batch) -> Tensor:
            return cross_entropy(logits(examples.features, batch), examples.grade[batch.rows])

        fit(head, loss, logits, train, validation, job.head, progress)
        return head

    save_heads(out, {seed: trained(seed) for seed in job.seeds}, job)


def load_global(path: Path, device: torch.device) -> dict[int, GlobalHead]:
    states, settings = load_heads(path)
    job = GlobalJob.model_validate(settings)
    heads = {}
    for seed in job.seeds:
        head = GlobalHead(len(states[seed]["project.0.weight"]), len(job.scale.grades), job.head)
        head.load_state_dict(states[seed])
        heads[seed] = head.to(device).eval()
    return heads


@torch.no_grad()
def run_global(
    job: ModelJob, splits: Path, faces_store: Path, heads: Path, runtime: Runtime, out: Path
) -> None:
    device = runtime.torch_device()
    fold, faces = Fold.read(splits, job.fold), Arrays(faces_store, "faces")
    features = Features(fold.held_out, faces, None, device)
    little_skin = faces.many("little_skin", fold.held_out).tolist()
    rows: list[Record] = []
    for seed, head in load_global(heads, device).items():
        logits = torch.cat([head(features.face(batch))[1] for batch in features.plain()])
        probabilities = logits.softmax(-1).tolist()
        rows += prediction_rows(job, fold, seed, probabilities, little_skin=little_skin)
    write_table(out, "predictions", rows)
