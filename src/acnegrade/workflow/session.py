"""One Snakemake run: how it starts, what its jobs ask of the machine, and how they are launched."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from acnegrade.errors import PREFIX, UserError
from acnegrade.settings import merge, read_settings, refuse_repeated_keys
from acnegrade.store.output_folder import DONE_FILE, OutputFolder
from acnegrade.text import read_text
from acnegrade.workflow.load import load_config
from acnegrade.workflow.settings import JobSettings
from acnegrade.workflow.study import Study

# MERGED workflow.resources: What each job asks of the machine.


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


# MERGED workflow.session: One Snakemake run: how it starts, and how its jobs are launched.

LAUNCHER = Path(__file__).parents[1] / "__main__.py"


class Session:
    def __init__(
        self,
        raw_config: Mapping[str, Any],
        overrides: Mapping[str, Any],
        files: Iterable[Path],
        use_conda: bool,
    ) -> None:
        """`overrides` are the values of --config, and `files` those of --configfile."""
        try:
            for path in files:
                refuse_repeated_keys(path, read_text(path))
            # Snakemake's --configfile takes UTF-8 only, and fails before this file is loaded.
            if "file" in overrides:
                from_file = read_settings(Path(str(overrides["file"])))
                raw_config = merge(merge(raw_config, from_file), overrides)
                del raw_config["file"]
            self.study = Study(config := load_config(raw_config))
            self.settings = JobSettings(self.study)
            self.settings.check()
        except UserError as error:
            sys.exit(f"{PREFIX}{error}")

        # The drivers of a GPU bring nvidia-smi. Torch cannot be asked: it may not be installed yet.
        cuda = config.device == "cuda" or (config.device == "auto" and shutil.which("nvidia-smi"))
        self.has_gpu = bool(cuda) or config.device == "mps"
        self.environment = "cuda.yaml" if cuda else "cpu.yaml"
        if use_conda:  # an environment's pins, unlike its YAML file, cannot name their channel
            os.environ.setdefault("CONDA_CHANNELS", "conda-forge")
        python = "python" if use_conda else sys.executable
        # These stand before each command and not in it, so that changing them reruns nothing.
        self.shell_prefix = (
            "set -euo pipefail; "
            f"export ACNEGRADE_CACHE={shlex.quote(str(config.cache))} "
            f"ACNEGRADE_DEVICE={config.device}; "
            f'acnegrade() ( exec {shlex.join([python, "-P", str(LAUNCHER)])} "$@" ); '
        )

    def learning_curve(self) -> str:
        """That target's path. Most studies never ask for it, so its settings are checked here."""
        try:
            self.study.curve_points()
        except UserError as error:
            sys.exit(f"{PREFIX}{error}")
        return self.study.path("learning_curve", cohort=self.study.curved.cohort)

    def refuse_edits(self, jobs: Iterable[Any]) -> None:
        """Stop before the first job, if a later one would replace a result that was edited."""
        commands = {"write_report": "report", "grade_photos": "grade"}
        try:
            for job in jobs:
                if command := commands.get(job.rule.name):
                    out = Path(job.output.out)
                    folder = out.parents[1] if out.match(DONE_FILE) else out.parent
                    OutputFolder(folder).require_unedited(command)
        except UserError as error:
            sys.exit(f"{PREFIX}{error}")

    def files(self, wildcards: Any, input: Any, output: Any) -> str:
        """A job's named files, as options of its command. Those named `after` are only awaited."""
        named = {name: file for name, file in (*input.items(), *output.items()) if file}
        named.pop("after", None)
        shard = wildcards.get("shard")
        share = ["--shard", shard, str(self.study.config.shards)] if shard else []
        files = json.dumps(named, ensure_ascii=False).replace(f'/{DONE_FILE}"', '"')
        return shlex.join(["--files", files, *share])


def stage(function: str, *options: str) -> str:
    """The command that calls a function of this package with a rule's settings and files."""
    words = [
        function,
        *options,
        "--threads {threads} --settings {params.settings:q} {params.files}",
    ]
    return f"acnegrade stage {' '.join(words)} 2> {{log:q}}"
