"""A finished ACNE04 study of `best`, on a list of its photos and on other framings of them.

    python benchmarks/acne04_subsets.py --configfile configs/acne04-best.yaml --data FOLDER \
        --subset NAMES.txt --reframed FOLDER

Each reframed photo is named after its original, and is judged by the fold that tests that one.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch

from acnegrade.cohorts.scan import Scan, scan
from acnegrade.config import jobs
from acnegrade.config.files import with_shipped
from acnegrade.config.load import load_config
from acnegrade.density.grids import TokenGrids
from acnegrade.density.reading import evidence_of
from acnegrade.density.stage import load_density_heads
from acnegrade.evaluation.statistics import evaluate
from acnegrade.features.tokens import embed_tokens
from acnegrade.report.numbers import number, span
from acnegrade.runtime import Runtime, keep_freed_memory
from acnegrade.store.records import Record, read_record
from acnegrade.store.tables import read_labels, read_table
from acnegrade.training.grader import Grader
from acnegrade.workflow.study import Study

MODEL = "best"
SHOWN = ("accuracy", "kappa", "balanced_accuracy", "count_mae")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--configfile", type=Path, nargs="+", required=True)
    for name in ("--data", "--subset", "--reframed"):
        parser.add_argument(name, type=Path, required=True)
    options = parser.parse_args()
    keep_freed_memory()
    study = Study(load_config({**with_shipped(options.configfile), "data": options.data}))
    cohort = study.models[MODEL].cohort
    tested = [
        row
        for fold in study.sources[cohort].folds
        for row in read_table(
            Path(study.path("predictions", model=MODEL, fold=fold)), "predictions"
        )
        if row["split"] == "test"
    ]
    listed = set(options.subset.read_text().split())
    show(study, "The subset", [row for row in tested if row["photo"] in listed])
    reframed = judge_reframed(study, options.reframed, tested)
    names = {row["photo"] for row in reframed}
    show(study, "Two framings", reframed + [row for row in tested if row["photo"] in names])


def judge_reframed(study: Study, folder: Path, tested: list[Record]) -> list[Record]:
    model, runtime = (
        study.models[MODEL],
        Runtime(study.config.cache, "cpu", torch.get_num_threads()),
    )
    encoders = study.config.detectors[model.boxes].density.encoders
    photos = scan(folder, runtime.cache).photos
    tested = [row for row in tested if row["photo"] in photos]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "photos.parquet")
        Scan({row["photo"]: photos[row["photo"]] for row in tested}, {}).write(table)
        grids = []
        for name in encoders:
            job = jobs.decode(study.settings.tokens(model.cohort, name), jobs.TokensJob)
            weights = Path(study.path("encoder_weights", encoder=name))
            embed_tokens(job, table, weights, runtime, Path(scratch, name))
            grids.append(TokenGrids({"": Path(scratch, name)}, 0, runtime.torch_device()))
        for row in tested:
            fold = str(row["fold"])
            detector = Path(study.detector(model.cohort, model.boxes, fold))
            heads = [load_density_heads(detector / f"{name}.safetensors") for name in encoders]
            found = evidence_of([each.grid(("", row["photo"])) for each in grids], heads)
            fitted = read_record(Path(study.path("grader", model=MODEL, fold=fold)), "grader")
            job = jobs.decode(study.settings.model(MODEL, fold), jobs.OrdinalJob)
            grader = Grader.from_record(job, fitted["fitted"])
            [probabilities], [count] = grader.grade(np.array([found.lesions.sum()]))
            rows.append(
                {**row, "model": "reframed", "probabilities": probabilities, "count": count}
            )
    return rows


def show(study: Study, title: str, rows: list[Record]) -> None:
    cohort, models = study.models[MODEL].cohort, tuple(dict.fromkeys(r["model"] for r in rows))
    job = jobs.decode(study.settings.statistics(cohort), jobs.StatisticsJob)
    job = job.model_copy(update={"models": models, "comparisons": [models] * (len(models) == 2)})
    result = evaluate(job, rows, read_labels(Path(study.path("labels", cohort=cohort))))
    print(f"{title}: {result['photos']} photos")
    lines = {name: scores["metrics"] for name, scores in result["models"].items()}
    lines |= {f"difference, p = {c['p']:.3g}": c["differences"] for c in result["comparisons"]}
    for name, values in lines.items():
        cells = (
            f"{m} {number(values[m]['value'], m)} ({span(values[m], m)})"
            for m in SHOWN
            if m in values
        )
        print(f"  {name}: {', '.join(cells)}")


if __name__ == "__main__":
    main()
