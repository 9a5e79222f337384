"""Training the global heads, and storing what they say of every photo: the anchors.

Cross-fitted, a training photo's anchor comes from a twin of the head that did not see it. Twins
start from the head's own first weights, so their hidden units keep the same meaning.
"""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from acnegrade.config.jobs import GlobalJob
from acnegrade.models.global_head import GlobalHead
from acnegrade.models.global_loss import GlobalLoss
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.heads import load_heads, save_heads
from acnegrade.training.batches import Batch, Resident, shuffled
from acnegrade.training.fold import Fold
from acnegrade.training.loop import fit


def train_global(
    job: GlobalJob,
    labels_table: Path,
    splits: Path,
    faces_store: Path,
    runtime: Runtime,
    heads_out: Path,
    anchors_out: Path,
) -> None:
    fold, store = Fold.read(splits, job.fold), Arrays(faces_store, "faces")
    labels, training = fold.labels(labels_table), fold.photos("train")
    data = Resident(fold, labels, runtime.torch_device())
    faces, validation = data.load(store, "embedding"), data.rows(fold.photos("validation"))
    inner = fold.inner(training, labels, job.head.inner_folds)
    twins = sorted(set(inner.values()))
    progress = Progress("global head epochs", len(job.seeds) * (1 + len(twins)) * job.head.epochs)

    def trained(seed: int, photos: list[str]) -> GlobalHead:
        torch.manual_seed(seed)
        head = GlobalHead(faces.shape[-1], len(job.scale.grades), job.head)
        model, rows = GlobalLoss(head, job.scale, job.head).to(data.device), data.rows(photos)
        chances = balanced_chances(data.grade[rows].cpu()) if job.head.balanced else None

        def loss(batch: Batch) -> Tensor:
            seen, plain = faces[batch].float(), faces[batch.rows, 0].float()
            value: Tensor = model(seen, plain, data.grade[batch.rows], data.count[batch.rows])
            return value

        def validation_nll() -> Tensor:
            return cross_entropy(head(faces[validation, 0].float()).logits, data.grade[validation])

        epoch = partial(shuffled, rows, faces.shape[1], job.head.batch, chances)
        fit(model, epoch, loss, validation_nll, job.head, runtime, progress)
        return head.requires_grad_(False)

    heads, anchors = {}, []
    for seed in job.seeds:
        heads[seed] = trained(seed, training)
        anchors.append(anchor := heads[seed](faces.float()))
        for twin in twins:
            unseen = data.rows([photo for photo in training if inner[photo] == twin])
            head = trained(seed, [photo for photo in training if inner[photo] != twin])
            anchor.hidden[unseen], anchor.logits[unseen] = head(faces[unseen].float())
    hidden, logits = (torch.stack(part, 1).cpu().numpy() for part in zip(*anchors, strict=True))
    rows = (
        {"hidden": hidden[row], "logits": logits[row], "little_skin": np.asarray(little_skin)}
        for row, little_skin in enumerate(store.many("little_skin", data.photos))
    )
    save_heads(heads_out, heads, job.model_dump(mode="json"))
    write_arrays(
        anchors_out, "anchors", data.photos, rows, seeds=job.seeds, cross_fitted=bool(inner)
    )


def balanced_chances(grades: Tensor) -> Tensor:
    """Chances of being drawn that give each grade an equal share."""
    return 1 / grades.bincount()[grades]


def load_global(path: Path, device: torch.device) -> dict[int, GlobalHead]:
    states, settings = load_heads(path)
    job, heads = GlobalJob.model_validate(settings), {}
    for seed, state in states.items():
        head = GlobalHead(len(state["project.0.weight"]), len(job.scale.grades), job.head)
        head.load_state_dict(state)
        heads[seed] = head.to(device).eval().requires_grad_(False)
    return heads
