"""One Snakemake run: how it starts, how its jobs are launched, and what it prints."""

import atexit
import json
import logging
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any

from acnegrade.errors import PREFIX, UserError
from acnegrade.progress import BRIEF
from acnegrade.settings import merge, read_settings, refuse_repeated_keys
from acnegrade.store.output_folder import DONE_FILE, OutputFolder
from acnegrade.text import read_text
from acnegrade.workflow.job_settings import JobSettings
from acnegrade.workflow.load import load_config
from acnegrade.workflow.study import Study

LAUNCHER = Path(__file__).parents[1] / "__main__.py"
MOST_INPUTS = 6
MOST_CHARACTERS = 300
BOOKKEEPING = {
    "workflow_started",
    "resources_info",
    "job_started",
    "job_finished",
    "progress",
}
CHATTER = re.compile(
    "Assuming unrestricted|Building DAG|Using shell|Conda environments|Select jobs|Elapsed time"
    # A job's own message follows at the end, so its command of 2,000 characters is not needed.
    r"|RuleException:.*exit status 1\.",
    re.DOTALL,
)


class Session:
    """The checked study, and all that the rules need of Snakemake's `workflow` to run it."""

    def __init__(self, workflow: Any, logger: logging.Logger) -> None:
        self._workflow = workflow
        with _exit_on_user_error():
            config = load_config(_given_settings(workflow), warns=workflow.is_main_process)
            self.study = Study(config)
            self.settings = JobSettings(self.study)
            self.settings.check()

        # The drivers of a GPU bring nvidia-smi. Torch cannot be asked: it may not be installed yet.
        cuda = config.device == "cuda" or (config.device == "auto" and shutil.which("nvidia-smi"))
        self.resources = JobResources(workflow, has_gpu=bool(cuda) or config.device == "mps")
        self.environment = "cuda.yaml" if cuda else "cpu.yaml"
        python = sys.executable
        if any(way.name == "CONDA" for way in workflow.deployment_settings.deployment_method):
            python = "python"
            # An environment's pins, unlike its YAML file, cannot name their channel.
            os.environ.setdefault("CONDA_CHANNELS", "conda-forge")
        # These stand before each command and not in it, so that changing them reruns nothing.
        self.shell_prefix = (
            "set -euo pipefail; "
            f"export ACNEGRADE_CACHE={shlex.quote(str(config.cache))} "
            f"ACNEGRADE_DEVICE={config.device}; "
            f'acnegrade() ( exec {shlex.join([python, "-P", str(LAUNCHER)])} "$@" ); '
        )

        self.summary = RunSummary(self.study, workflow)
        logger.addFilter(self.summary)
        output = workflow.output_settings
        wants_details = output.dryrun or output.verbose or output.printshellcmds
        if BRIEF in os.environ and workflow.is_main_process and not wants_details:
            for handler in logger.handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.addFilter(BriefProgress())

    def target(self, name: str) -> list[str]:
        """Return a named target's last files, and all that the rules make on the way to them.

        Snakemake does not miss a file in the middle while those after it exist. When a job fails
        after a change, it deletes the job's output and forgets the change. So a target that named
        only its last files would then keep them, made with the old settings.
        """
        with _exit_on_user_error():
            waiting, found = self.study.target_files(name), dict[str, None]()
        while waiting:
            if (file := str(waiting.pop())) not in found:
                rule = next(rule for rule in self._workflow.rules if rule.is_producer(file))
                if "shard" not in rule.wildcard_names:  # a shard's output is deleted after use
                    found[file] = None
                    waiting += rule.expand_input(rule.get_wildcards(file))[0]
        return list(found)

    def refuse_edits(self) -> None:
        """Stop before the first job, if a later one would replace a result that was edited."""
        commands = {"write_report": "report", "grade_photos": "grade"}
        with _exit_on_user_error():
            for job in self._workflow.dag.needrun_jobs():
                if command := commands.get(job.rule.name):
                    out = Path(job.output.out)
                    folder = out.parents[1] if out.match(DONE_FILE) else out.parent
                    OutputFolder(folder).require_unedited(command)

    def files(self, wildcards: Any, input: Any, output: Any) -> str:
        """Return a job's named files as options of its command, but for those named `after`, which
        are only awaited."""
        named = {name: file for name, file in (*input.items(), *output.items()) if file}
        named.pop("after", None)
        shard = wildcards.get("shard")
        share = ["--shard", shard, str(self.study.config.shards)] if shard else []
        files = json.dumps(named, ensure_ascii=False).replace(f'/{DONE_FILE}"', '"')
        return shlex.join(["--files", files, *share])


def stage(call: str) -> str:
    """Return the command that calls a function of this package with a rule's settings and files.
    Options of `acnegrade stage` may follow the function's name."""
    options = "--threads {threads} --settings {params.settings:q} {params.files}"
    return f"acnegrade stage {call} {options} 2> {{log:q}}"


def one_of(names: Iterable[str]) -> str:
    """Return a wildcard constraint that matches these names alone."""
    return "|".join(map(re.escape, names)) or "(?!)"


def _given_settings(workflow: Any) -> Mapping[str, Any]:
    """Return the settings as Snakemake merged them, with those of `--config file=...`. That is for
    other encodings than UTF-8, on which --configfile fails before the Snakefile is loaded."""
    settings: dict[str, Any] = workflow.config
    given = workflow.config_settings
    for path in given.configfiles:
        refuse_repeated_keys(path, read_text(path))
    if "file" in given.config:
        settings = merge(merge(settings, read_settings(Path(str(settings["file"])))), given.config)
        del settings["file"]
    return settings


@contextmanager
def _exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"{PREFIX}{error}")


class JobResources:
    """Words a rule's needs as Snakemake's resources.

    Jobs on this machine take turns at its GPU. That limit is set here, since in a profile it would
    yield to any `--resources`. A cluster hands out its GPUs itself, and a job that asks for one
    goes to the profile's `gpu_partition`. A user's `--resources gpu=N` holds anywhere.
    """

    def __init__(self, workflow: Any, has_gpu: bool) -> None:
        self._gpu: dict[str, object] = {"gpu": int(has_gpu)}
        defaults = dict((workflow.resource_settings.default_resources or {}).items())
        if has_gpu and (partition := defaults.get("gpu_partition")):
            self._gpu["slurm_partition"] = lambda *job, **of: partition.evaluate(*job, **of).value
        if has_gpu and "gpu" not in workflow.global_resources:
            workflow.register_resource("gpu_turn", 1)
            self._gpu["gpu_turn"] = lambda _: int(workflow.local_exec)

    def __call__(self, megabytes: int, minutes: int, gpu: bool = False) -> dict[str, object]:
        """Return a rule's resources. Each retry gets twice the memory."""
        resources = {"mem_mb": lambda _, attempt: megabytes << (attempt - 1), "runtime": minutes}
        return {**resources, **self._gpu} if gpu else resources


class BriefProgress(logging.Filter):
    """Prints one line for each job. Snakemake's log file still gets all of its messages."""

    def __init__(self) -> None:
        super().__init__()
        self._started: dict[int, int] = {}
        self._total = 0

    def filter(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        match event := fields.get("event"):
            case "run_info":
                self._total = fields["stats"]["total"]
            case "job_info":
                number = self._started.setdefault(fields["jobid"], len(self._started) + 1)
                job = " ".join([fields["rule_name"], *fields["wildcards"].values()])
                print(f"[{number}/{self._total}] {job}", file=sys.stderr, flush=True)
            case "job_error":
                logs = ", ".join(fields["log"]) or "the log that is named below"
                print(f"{fields['rule_name']} failed. See {logs}.", file=sys.stderr, flush=True)
            case _:
                return event not in BOOKKEEPING and not CHATTER.match(str(record.msg))
        return False


class RunSummary(logging.Filter):
    """Ends a run with its result or the cause of its failure. It listens to Snakemake's log,
    because no hook is called when there is nothing to do."""

    def __init__(self, study: Study, workflow: Any) -> None:
        super().__init__()
        self._study, self._workflow, self._started = study, workflow, time.time()

    def filter(self, record: logging.LogRecord) -> bool:
        if str(record.msg).startswith("Nothing to be done") and not self._workflow.dryrun:
            self.after_success()
        # A target has hundreds of inputs, and Snakemake would list them twice.
        job = vars(record)
        if "reason" in job and len(inputs := job.get("input", ())) > MOST_INPUTS:
            job["input"] = [*inputs[:2], f"and {len(inputs) - 2} more"]
            job["reason"] = shorten(job["reason"], MOST_CHARACTERS)
        return True

    def after_success(self) -> None:
        """Print the headline after Snakemake's own words, if the report was asked for."""
        if self._workflow.is_main_process and any(
            job.rule.name == "write_report" for job in self._workflow.dag.jobs
        ):
            headline = Path(self._study.path("headline")).read_text(encoding="utf-8")
            report = Path(self._study.path("report")).absolute()
            atexit.register(print, f"\n{headline}\nReport: {report}", flush=True)

    def after_failure(self) -> None:
        """Repeat what the failed jobs said in their logs, each cause once."""
        messages: dict[str, None] = {}
        for log in sorted(Path(self._study.path("logs")).rglob("*.log")):
            if log.stat().st_mtime < self._started:
                continue
            text = log.read_text(encoding="utf-8", errors="replace")
            if PREFIX in text:
                messages[text[text.index(PREFIX) :].strip()] = None
            elif "Traceback" in text:
                messages[f"{PREFIX}{last_exception(text)} (see {log})"] = None
        for message in messages:
            print(f"\n{message}\n", file=sys.stderr, flush=True)


def last_exception(log: str) -> str:
    """Return the first line of a log's last exception, whose message may run over many."""
    after_heading = log.rpartition("Traceback")[2]
    line = re.search(r"\n(\S.*)", after_heading)
    return line[1] if line else log.strip().splitlines()[-1]
