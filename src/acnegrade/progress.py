"""Progress: as plain lines, which stay readable in a cluster's log, or as a bar."""

import sys
import time
from typing import Literal, TextIO

SECONDS_BETWEEN_LINES = 15
BRIEF = "ACNEGRADE_BRIEF"  # the variable by which `acnegrade run` asks for a line for each job


def warn(message: str) -> None:
    """Tell it where the user looks. A job's standard error goes only to its log."""
    stream = Progress.stream or (sys.stdout if Progress.style == "lines" else sys.stderr)
    print(f"Warning: {message}", file=stream, flush=True)


class Progress:
    """Counts a task's items, and shows how far it is."""

    style: Literal["lines", "bar"] | None = None  # commands set it; a calling program gets none
    stream: TextIO | None = None  # of the lines, for a command whose own output goes to stdout

    def __init__(self, task: str, total: int, unit: str = "photo") -> None:
        self._task = task
        self._total = total
        self._done = 0
        self._started = self._printed = time.monotonic()
        self._bar = None
        if self.style == "bar" and total > 1:
            from tqdm import tqdm

            self._bar = tqdm(desc=task, total=total, unit=unit)

    def advance(self) -> None:
        self._done += 1
        if self._bar is not None:
            self._bar.update()
            if self._done == self._total:
                self._bar.close()
        now = time.monotonic()
        if self._done == 1:  # The first also waits for a model to load, so it does not count.
            self._started = self._printed = now
        if self.style != "lines" or now - self._printed < SECONDS_BETWEEN_LINES:
            return
        self._printed = now
        left = (now - self._started) * (self._total - self._done) / max(self._done - 1, 1)
        wait = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
        line = f"{self._task}: {self._done} of {self._total}, about {wait} left"
        print(line, file=self.stream or sys.stdout, flush=True)
