"""One Snakemake run: how it starts, how its jobs are launched, and its last words."""

import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acnegrade.config.files import read_settings
from acnegrade.config.keys import merge
from acnegrade.config.load import load_config
from acnegrade.errors import PREFIX, UserError
from acnegrade.workflow.study import Study

LAUNCHER = Path(__file__).parents[1] / "__main__.py"


class Session:
    def __init__(
        self, raw_config: Mapping[str, Any], overrides: Mapping[str, Any], use_conda: bool
    ) -> None:
        """`overrides` are the values of --config."""
        self._started = time.time()
        try:
            # Snakemake's --configfile takes UTF-8 only, and fails before this file is loaded.
            if "file" in overrides:
                from_file = read_settings(Path(str(overrides["file"])))
                raw_config = merge(merge(raw_config, from_file), overrides)
                del raw_config["file"]
            self.study = Study(load_config(raw_config))
            self.study.check()
        except UserError as error:
            sys.exit(f"{PREFIX}{error}")
        config = self.study.config
        # The drivers of a GPU bring nvidia-smi. Torch cannot be asked: it may not be installed yet.
        cuda = config.device == "cuda" or (config.device == "auto" and shutil.which("nvidia-smi"))
        self.gpus = 1 if cuda else 0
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

    def print_result(self) -> None:
        headline = Path(self.study.path("headline"))
        if self._is_new(headline):
            report = Path(self.study.path("report")).absolute()
            print(f"\n{headline.read_text(encoding='utf-8')}\nReport: {report}\n", flush=True)

    def print_failure(self) -> None:
        """Repeat what the failed jobs said in their logs, each cause once."""
        messages: dict[str, None] = {}
        for log in filter(self._is_new, sorted((self.study.folder / "logs").rglob("*.log"))):
            text = log.read_text(encoding="utf-8", errors="replace")
            if PREFIX in text:
                messages[text[text.index(PREFIX) :].strip()] = None
            elif "Traceback" in text:
                messages[f"{PREFIX}{exception_in(text)} (see {log})"] = None
        for message in messages:
            print(f"\n{message}\n", file=sys.stderr, flush=True)

    def _is_new(self, path: Path) -> bool:
        return path.exists() and path.stat().st_mtime >= self._started


def exception_in(log: str) -> str:
    """The first line of the last exception, whose message may run over many."""
    after_heading = log.rpartition("Traceback")[2]
    line = re.search(r"\n(\S.*)", after_heading)
    return line[1] if line else log.strip().splitlines()[-1]
