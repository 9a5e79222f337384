"""The count rule: count the boxes, and look the grade up in the scale."""

from pathlib import Path

from acnegrade.boxes import ranked
from acnegrade.config.jobs import CountRuleJob
from acnegrade.store.box_table import read_boxes, require_boxes
from acnegrade.store.tables import write_table
from acnegrade.training.fold import Fold
from acnegrade.training.predictions import prediction_rows


def run_count_rule(job: CountRuleJob, splits: Path, boxes_table: Path, out: Path) -> None:
    fold = Fold.read(splits, job.fold)
    boxes = read_boxes(boxes_table, job.rater)
    require_boxes(job.model, fold.held_out, boxes.by_photo)
    counts = [len(ranked(boxes.by_photo[photo], job.confidence)) for photo in fold.held_out]
    probabilities = [job.scale.prior(count, job.prior_smoothing) for count in counts]
    rows = prediction_rows(job, fold, 0, probabilities, counts=counts, cap=boxes.cap)
    write_table(out, "predictions", rows)
