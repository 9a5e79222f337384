"""Why torch cannot use the NVIDIA GPU of this machine, and what to do about it."""

import os
import re
import shutil
import subprocess
from functools import cache

OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
REINSTALL = (
    "`uv pip install --reinstall --torch-backend {} torch torchvision` installs a build that fits."
)


@cache
def gpu_fault() -> str:
    """Empty if the GPU works, and if there is none."""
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
    """The first GPU's name and its driver's version, unless the user hides the GPUs."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    found = re.match(r"(.+), (\d+)\.", subprocess.run(query, capture_output=True, text=True).stdout)
    return (found[1], int(found[2])) if found else None
