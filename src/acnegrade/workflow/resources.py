"""What each job asks of the machine."""

from typing import Any


class Needs:
    """Jobs on this machine take turns at its GPU. A cluster hands out its GPUs itself, and a user's
    `--resources gpu=N` holds anywhere. There, a job that asks for one goes to the profile's
    `gpu_partition`.

    In a profile, the limit would yield to any `--resources`."""

    def __init__(self, workflow: Any, has_gpu: bool) -> None:
        self._gpu: dict[str, object] = {"gpu": int(has_gpu)}
        defaults = dict((workflow.resource_settings.default_resources or {}).items())
        if has_gpu and (partition := defaults.get("gpu_partition")):
            self._gpu["slurm_partition"] = lambda *job, **of: partition.evaluate(*job, **of).value
        if has_gpu and "gpu" not in workflow.global_resources:
            workflow.register_resource("gpu_turn", 1)
            self._gpu["gpu_turn"] = lambda _: int(workflow.local_exec)

    def __call__(self, megabytes: int, minutes: int, gpu: bool = False) -> dict[str, object]:
        """A rule's resources. Each retry gets twice the memory."""
        resources = {"mem_mb": lambda _, attempt: megabytes << (attempt - 1), "runtime": minutes}
        return {**resources, **self._gpu} if gpu else resources
