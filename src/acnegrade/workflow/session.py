"""One Snakemake run: how it starts, and how its jobs are launched."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from acnegrade.config.files import read_settings, refuse_repeated_keys
from acnegrade.config.keys import merge
from acnegrade.errors import PREFIX, UserError
from acnegrade.sheets.text import read_text
from acnegrade.store.output_folder import DONE_FILE, OutputFolder
from acnegrade.workflow.load import load_config
from acnegrade.workflow.settings import JobSettings
from acnegrade.workflow.study import Study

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
