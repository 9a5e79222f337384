"""Training the global heads, and storing what they say of every photo.

Cross-fitted, a training photo's outputs come from an inner head that did not see it. Inner heads
start from the main head's own first weights, so their hidden units keep the same meaning.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy

from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.network import GlobalLoss, GlobalNetwork, GlobalOutput
from acnegrade.methods.inputs import GlobalJob
from acnegrade.methods.loop import Batch, Targets, fit, shuffled
from acnegrade.progress import Progress
from acnegrade.runtime import Runtime
from acnegrade.store.arrays import Arrays, write_arrays
from acnegrade.store.heads import save_heads


def train_global_head(
    job: GlobalJob,
    runtime: Runtime,
    labels: Path,
    splits: Path,
    faces: Path,
    heads: Path,
    out: Path,
) -> None:
    fold, store = Fold.read(splits, labels, job.fold), Arrays(faces, "faces")
    targets, training = Targets(fold, runtime.torch_device()), fold.photos("train")
    photos, inner = [*fold.labels, *fold.photos("test")], fold.inner(training, job.head.inner_folds)
    embeddings = targets.on_device(store.many("embedding", photos))
    validation, inner_folds = targets.rows(fold.photos("validation")), sorted(set(inner.values()))
    epochs = len(job.seeds) * (1 + len(inner_folds)) * job.head.epochs
    progress = Progress("global head epochs", epochs)

    def trained(seed: int, its_photos: list[str]) -> GlobalNetwork:
        torch.manual_seed(seed)
        head = GlobalNetwork(embeddings.shape[-1], len(job.scale.grades), job.head)
        model = GlobalLoss(head, job.scale, job.head).to(targets.device)
        rows = targets.rows(its_photos)
        chances = balanced_chances(targets.grade[rows].cpu()) if job.head.balanced else None

        def loss(batch: Batch) -> Tensor:
            seen, plain = embeddings[batch].float(), embeddings[batch.rows, 0].float()
            value: Tensor = model(seen, plain, targets.grade[batch.rows], targets.count[batch.rows])
            return value

        def validation_nll() -> Tensor:
            logits = head(embeddings[validation, 0].float()).logits
            return cross_entropy(logits, targets.grade[validation])

        epoch = partial(shuffled, rows, embeddings.shape[1], job.head.batch, chances)
        fit(model, epoch, loss, validation_nll, job.head, runtime, progress)
        return head.requires_grad_(False)

    by_seed, outputs = {}, []
    for seed in job.seeds:
        by_seed[seed] = trained(seed, training)
        outputs.append(output := by_seed[seed](embeddings.float()))
        for number in inner_folds:
            unseen = targets.rows([photo for photo in training if inner[photo] == number])
            head = trained(seed, [photo for photo in training if inner[photo] != number])
            output.hidden[unseen], output.logits[unseen] = head(embeddings[unseen].float())

    save_heads(heads, by_seed, job.model_dump(mode="json"))
    flags = store.many("little_skin", photos)
    rows = (row | {"little_skin": flags[n, ...]} for n, row in enumerate(_rows(outputs)))
    write_arrays(out, "anchors", photos, rows, seeds=job.seeds, cross_fitted=bool(inner))


def _rows(by_seed: Sequence[GlobalOutput]) -> Iterator[dict[str, NDArray[Any]]]:
    """Each photo's `hidden` and `logits`: (seeds, views, width)."""
    parts = (torch.stack(part, 1).cpu().numpy() for part in zip(*by_seed, strict=True))
    return ({"hidden": hidden, "logits": logits} for hidden, logits in zip(*parts, strict=True))


def balanced_chances(grades: Tensor) -> Tensor:
    """Chances of being drawn that give each grade an equal share."""
    return 1 / grades.bincount()[grades]
