"""What a run prints: its progress, and at the end its result or the cause of its failure."""

import atexit
import logging
import os
import re
import sys
import time
from pathlib import Path
from textwrap import shorten
from typing import Any

from acnegrade.errors import PREFIX
from acnegrade.progress import BRIEF
from acnegrade.workflow.study import Study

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


class BriefProgress(logging.Filter):
    """Prints one line for each job. Snakemake's log file still gets all of its messages."""

    def __init__(self) -> None:
        super().__init__()
        self._started: dict[int, int] = {}
        self._total = 0

    @classmethod
    def attach(cls, logger: logging.Logger, workflow: Any) -> None:
        output = workflow.output_settings
        wants_details = output.dryrun or output.verbose or output.printshellcmds
        if BRIEF in os.environ and workflow.is_main_process and not wants_details:
            for handler in logger.handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.addFilter(cls())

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
    """It listens to Snakemake's log, because no hook is called when there is nothing to do."""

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
        """If the report was asked for. It is told on the way out, after Snakemake's own words."""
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
                messages[f"{PREFIX}{exception_in(text)} (see {log})"] = None
        for message in messages:
            print(f"\n{message}\n", file=sys.stderr, flush=True)


def exception_in(log: str) -> str:
    """The first line of the last exception, whose message may run over many."""
    after_heading = log.rpartition("Traceback")[2]
    line = re.search(r"\n(\S.*)", after_heading)
    return line[1] if line else log.strip().splitlines()[-1]
