"""Training the global heads, and storing what they say of every photo.

Cross-fitted, a training photo's outputs come from an inner head that did not see it. Inner heads
start from the main head's own first weights, so their hidden units keep the same meaning.
"""

from pathlib import Path

import torch
from torch import Tensor

from acnegrade.methods.fold import Fold
from acnegrade.methods.global_head.network import GlobalLoss, GlobalNetwork
from acnegrade.methods.inputs import GlobalJob
from acnegrade.methods.loop import Batch, Trainer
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
    training, settings = fold.photos("train"), job.head
    photos, inner = [*fold.labels, *fold.photos("test")], fold.inner(training, settings.inner_folds)
    inner_folds = sorted(set(inner.values()))
    embeddings = torch.from_numpy(store.many("embedding", photos)).to(runtime.torch_device())
    _, views, width = embeddings.shape
    epochs = len(job.seeds) * (1 + len(inner_folds)) * settings.epochs
    trainer = Trainer(fold, views, settings, runtime, Progress("global head epochs", epochs))

    def train(seed: int, seen: list[str]) -> GlobalNetwork:
        torch.manual_seed(seed)
        head = GlobalNetwork(width, len(job.scale.grades), settings)
        model = GlobalLoss(head, job.scale, settings)

        def loss(batch: Batch, grades: Tensor, counts: Tensor) -> Tensor:
            plain = embeddings[batch.rows, 0].float()
            value: Tensor = model(embeddings[batch].float(), plain, grades, counts)
            return value

        def logits(rows: Tensor) -> Tensor:
            return head.forward(embeddings[rows, 0].float()).logits

        trainer.fit(model, seen, loss, logits, settings.balanced)
        return head.requires_grad_(False)

    by_seed, outputs = {}, []
    for seed in job.seeds:
        by_seed[seed] = train(seed, training)
        outputs.append(output := by_seed[seed](embeddings.float()))
        for number in inner_folds:
            unseen = trainer.rows([photo for photo in training if inner[photo] == number])
            head = train(seed, [photo for photo in training if inner[photo] != number])
            output.hidden[unseen], output.logits[unseen] = head(embeddings[unseen].float())

    save_heads(heads, by_seed, job.model_dump(mode="json"))
    # Each photo's row has the shape (seeds, views, width).
    hidden, logits = (torch.stack(part, 1).cpu().numpy() for part in zip(*outputs, strict=True))
    flags = store.many("little_skin", photos)
    rows = (
        {"hidden": hidden[n], "logits": logits[n], "little_skin": flags[n, ...]}
        for n in range(len(photos))
    )
    write_arrays(out, "anchors", photos, rows, seeds=job.seeds, cross_fitted=bool(inner))
