"""Where a job runs: its cache, device and threads. None of this is part of a result's recipe."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar, get_args

from acnegrade.errors import UserError
from acnegrade.progress import warn

if TYPE_CHECKING:
    import torch

DeviceName = Literal["auto", "cpu", "cuda", "mps"]
DEVICES = get_args(DeviceName)
THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "POLARS_MAX_THREADS",
)
OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
REINSTALL = (
    "`uv pip install --reinstall --torch-backend {} torch torchvision` installs a build that fits."
)
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Runtime:
    cache: Path
    device: str
    threads: int
    shard: tuple[int, int] = (0, 1)  # this job's number from 0, and how many share the work

    def shard_items(self, items: list[Item]) -> list[Item]:
        """Return this shard's stretch, never empty. Stretches keep cache segments in order."""
        number, shards = self.shard
        start, end = (len(items) * place // shards for place in (number, number + 1))
        return items[start : max(end, start + 1)]

    def prefetch(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return prefetch(work, items, self.threads)

    def torch_device(self) -> "torch.device":
        """Return the device to compute on, and set torch's threads, which Ultralytics resets."""
        import torch

        torch.set_num_threads(self.threads)
        return torch.device(_usable(self.device))

    def supports(self, precision: str) -> bool:
        """Tell whether the device has this precision. Emulated bf16 is a hundred times slower, so
        that does not count."""
        if precision != "bf16":
            return True
        import torch

        if (device := self.torch_device().type) == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return device == "cpu" and _processor_has("bf16")

    def fastest_precision(self, with_int8: bool) -> str:
        """Integers win on x86 processors, unless these have matrix units for bf16."""
        on_processor = self.torch_device().type == "cpu"
        if with_int8 and on_processor and _processor_has("avx2") and not _processor_has("amx_bf16"):
            return "int8"
        return "bf16" if self.supports("bf16") else "fp32"

    def dtype(self, precision: str) -> "torch.dtype":
        import torch

        if not self.supports(precision):
            raise UserError(
                "The config says `precision: bf16`, which this processor lacks. Set it to fp32."
            )
        return torch.bfloat16 if precision == "bf16" else torch.float32


def prefetch(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, most: int | None = None
) -> Iterator[Result]:
    """Map in order, with the next few items, or `most` of them, under way in other threads."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > (most or 2 * threads):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def limit_threads(wanted: int = 8) -> int:
    """Hold every library to the cores that this process has. Call it before importing them.

    `snakemake --cores 8` offers eight threads on two cores too, where they would fight.
    """
    threads = min(wanted, usable_cores())
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    # An idle thread that spins would take the core from the one that it waits for.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    return threads


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Let glibc reuse freed blocks. By default it hands each large tensor back to the system and
    faults its pages in again, which can take a third of an encoder's time."""
    # Arrow's own allocator reserves a gigabyte, which counts against a cap such as `ulimit -v`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**29)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def memory_format(device: "torch.device") -> "torch.memory_format":
    """Return the faster layout for convolutions. On mps, channels-last gives wrong results."""
    import torch

    return torch.contiguous_format if device.type == "mps" else torch.channels_last


@cache
def _usable(asked: str) -> str:
    """Return the device that `asked` means here. `auto` says once if it passes over a GPU."""
    import torch

    if asked == "cpu" or (asked == "mps" and torch.backends.mps.is_available()):
        return asked
    fault = "" if asked == "mps" else gpu_fault()
    if asked != "mps" and torch.cuda.is_available() and not fault:
        # TF32 would make cached values depend on the machine that computed them.
        torch.backends.cudnn.allow_tf32 = False
        return "cuda"
    if asked != "auto":
        cause = "torch finds no GPU here. Run on a machine that has one, or set `device: auto`."
        raise UserError(f"The config says `device: {asked}`, but {fault or cause}")
    if fault:
        warn(f"computing on the CPU, because {fault}")
    return "cpu"


def _processor_has(feature: str) -> bool:
    features = Path("/proc/cpuinfo")
    return features.exists() and feature in features.read_text()


@cache
def gpu_fault() -> str:
    """Say why torch cannot use this machine's NVIDIA GPU, and what to do. It is empty if the GPU
    works, and if there is none."""
    import torch

    built_for = torch.version.cuda
    if torch.cuda.is_available():
        major, minor = torch.cuda.get_device_capability()
        if built_for is None or has_kernels(10 * major + minor, torch.cuda.get_arch_list()):
            return ""
        return (
            f"this build of torch has no kernels for the {torch.cuda.get_device_name()}. "
            + REINSTALL.format("cu126" if major < 8 else "auto")
        )
    if (listed := _listed_gpu()) is None:
        return ""
    name, driver = listed
    if built_for is None:
        return f"this build of torch is for the CPU, not for the {name}. {REINSTALL.format('auto')}"
    if driver < (needed := OLDEST_DRIVER.get(built_for.partition(".")[0], 0)):
        return (
            f"this build of torch needs NVIDIA's driver {needed}, and the {name} has {driver}. "
            + (REINSTALL.format("cu126") if driver >= OLDEST_DRIVER["12"] else "Update the driver.")
        )
    return f"torch cannot reach the {name}. `python -m torch.utils.collect_env` may show why."


def has_kernels(capability: int, architectures: list[str]) -> bool:
    """Compiled code (sm_70) runs on later GPUs of its generation, and PTX (compute_70) on all."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(architectures))
    return any(
        int(version) <= capability and (kind == "compute" or int(version) // 10 == capability // 10)
        for kind, version in built
    )


def _listed_gpu() -> tuple[str, int] | None:
    """Return the first GPU's name and its driver's version, unless the user hides the GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = re.match(r"(.+), (\d+)\.", subprocess.run(query, capture_output=True, text=True).stdout)
    return (found[1], int(found[2])) if found else None
