"""Where a job runs. None of this is part of a result's recipe."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from acnegrade.errors import UserError

if TYPE_CHECKING:
    import torch

THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "POLARS_MAX_THREADS",
)


@dataclass(frozen=True)
class Runtime:
    cache: Path
    device: str
    threads: int

    def torch_device(self) -> "torch.device":
        """The device to compute on. This also sets torch's threads, which Ultralytics resets."""
        import torch

        torch.set_num_threads(self.threads)
        if self.device == "cpu":
            return torch.device("cpu")
        if torch.cuda.is_available():
            # TF32 would make cached values depend on the machine that computed them.
            torch.backends.cudnn.allow_tf32 = False
            return torch.device("cuda")
        if self.device == "cuda":
            raise UserError(
                "The config says `device: cuda`, but torch finds no GPU here. "
                "Run on a machine that has one, or set `device: auto`."
            )
        return torch.device("cpu")


def limit_threads(wanted: int) -> int:
    """Hold every library to the cores that this process has. Call it before importing them.

    `snakemake --cores 8` offers eight threads on two cores too, where they would fight.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(wanted, cores or 1)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    return threads
