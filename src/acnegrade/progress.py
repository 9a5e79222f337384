"""Progress as plain lines, which stay readable in a cluster's log and beside other jobs."""

import sys
import time
from typing import TextIO

SECONDS_BETWEEN_LINES = 15


class Progress:
    stream: TextIO | None = None  # for a command whose own output goes to stdout

    def __init__(self, task: str, total: int) -> None:
        self._task = task
        self._total = total
        self._done = 0
        self._started = self._printed = time.monotonic()

    def advance(self) -> None:
        self._done += 1
        now = time.monotonic()
        if now - self._printed < SECONDS_BETWEEN_LINES:
            return
        self._printed = now
        left = (now - self._started) * (self._total - self._done) / self._done
        wait = f"{left / 60:.0f} min" if left > 90 else f"{left:.0f} s"
        line = f"{self._task}: {self._done} of {self._total}, about {wait} left"
        print(line, file=self.stream or sys.stdout, flush=True)
