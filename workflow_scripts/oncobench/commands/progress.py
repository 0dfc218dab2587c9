"""What `oncobench run` shows while jobs run: bars in a terminal, and a few plain lines elsewhere."""

import csv
import logging
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from oncobench.cohorts.jobs import AuditCohort
from oncobench.commands.ending import Ending
from oncobench.workflow.job import STEPS, Job
from oncobench.workflow.logs import log_of
from oncobench.workflow.scheduling import steps_of

SECONDS_BETWEEN_LINES = 60
EPOCH = re.compile(r"^[\d-]+ [\d:,]+ .*?((?:fold \d+ )?(?:\(.*\) )?epoch \d+ of .*)$", re.MULTILINE)


@dataclass
class Running:
    """A job that has started."""

    job: Job
    since: float

    @property
    def last_epoch(self) -> str:
        """As its log has it, or nothing if it does not train."""
        log = log_of(self.job)
        epochs = EPOCH.findall(log.read_text(errors="replace")) if log.exists() else []
        return f"{self.job.at.name}: {epochs[-1]}" if epochs else ""


class Display:
    """Takes Snakemake's log records, on the thread that delivers them."""

    def __init__(self, ending: Ending) -> None:
        self.ending, self.steps, self.console = ending, steps_of(ending.plan.jobs), Console(stderr=True, soft_wrap=True)
        self.planned, self.done, self.seconds = Counter[str](), Counter[str](), Counter[str]()
        self.jobs = {(job.rule, job.at.name): job for job in ending.plan.jobs}
        self.running: dict[int, Running] = {}
        self.errors: list[str] = []
        self.most_at_once, self.started, self.closed = 1, time.monotonic(), threading.Event()
        self.live = Live(console=self.console, get_renderable=self._bars, refresh_per_second=2, transient=True)

    def take(self, record: Any, as_text: Callable[[logging.LogRecord], str]) -> None:
        """Errors wait for the end, where a failed job's own message takes their place."""
        event = getattr(record, "event", None)
        if event == "run_info":
            self._start(record.stats)
        elif event == "job_info" and record.rule_name in self.steps:
            job = self.jobs[record.rule_name, record.wildcards.get("job", "")]
            self.running[record.jobid] = Running(job, time.monotonic())
            self.most_at_once = max(self.most_at_once, len(self.running))
        elif event == "job_finished" and record.job_id in self.running:
            self._finish(self.running.pop(record.job_id))
        elif hasattr(record, "ending") or record.getMessage().startswith("Nothing to be done"):
            self.errors.clear()
            self.close()
            self._say(
                record.getMessage() if hasattr(record, "ending") else f"All is up to date.\n{self.ending.success()}"
            )
        elif record.levelno >= logging.ERROR and "At least one job did not" not in record.getMessage():
            self.running.pop(getattr(record, "jobid", -1), None)
            self.errors.append(as_text(record))
        elif record.levelno == logging.WARNING and not record.getMessage().startswith("Cannot restore"):
            self._say(record.getMessage())

    def close(self) -> None:
        """Remove the bars, and show what went wrong if no job is to blame."""
        self.closed.set()
        if self.live.is_started:
            self.live.stop()
        while self.errors:
            self._say(self.errors.pop(0))

    def _say(self, text: str, style: str = "") -> None:
        self.console.print(Text(text, style))

    def _start(self, counts: dict[str, int]) -> None:
        self.planned.update({rule: count for rule, count in counts.items() if rule in self.steps})
        self._say(f"Running {self.planned.total()} jobs for {', '.join(self.ending.plan.config.run)}.")
        if self.console.is_terminal:
            self.live.start()
        else:
            threading.Thread(target=self._report_now_and_then, daemon=True).start()

    def _finish(self, finished: Running) -> None:
        job = finished.job
        self.done[job.rule] += 1
        self.seconds[job.rule] += round(1000 * (time.monotonic() - finished.since))
        if isinstance(job, AuditCohort):
            with job.audit.open(encoding="utf-8", newline="") as stream:
                for finding in (row for row in csv.DictReader(stream) if row["severity"] == "warning"):
                    self._say(f"Warning for {job.at.name}: {finding['summary']}", "yellow")
        if not self.console.is_terminal:
            if finished.last_epoch and job.stage.step == "train":
                self._say(finished.last_epoch)
            done, planned = self._of_step(self.steps[job.rule])
            if done == planned:
                self._say(f"Finished {self.steps[job.rule]} after {_clock(time.monotonic() - self.started)}.")

    def _of_step(self, step: str) -> tuple[int, int]:
        rules = [rule for rule in self.planned if self.steps[rule] == step]
        return sum(self.done[rule] for rule in rules), sum(self.planned[rule] for rule in rules)

    def _time_left(self, step: str = "") -> str:
        """From the jobs of the same rules that have finished, so it is unknown until one has."""
        left = {rule: count for rule, count in (self.planned - self.done).items() if step in ("", self.steps[rule])}
        known = sum(count * self.seconds[rule] / self.done[rule] for rule, count in left.items() if self.done[rule])
        how = "about" if all(self.done[rule] for rule in left) else "at least"
        return f"{how} {_clock(known / 1000 / self.most_at_once)} left" if known else ""

    def _epochs(self) -> list[str]:
        return list(filter(None, (job.last_epoch for job in list(self.running.values()))))

    def _bars(self) -> Group:
        table = Table.grid(padding=(0, 2))
        for step in ["download", "pilot", *STEPS]:
            done, planned = self._of_step(step)
            if planned:
                table.add_row(step, ProgressBar(planned, done, 30), f"{done} of {planned}", self._time_left(step))
        return Group(table, *(Text(line, "dim", no_wrap=True) for line in self._epochs()))

    def _report_now_and_then(self) -> None:
        while not self.closed.wait(SECONDS_BETWEEN_LINES):
            status = [
                f"{self.done.total()} of {self.planned.total()} jobs done",
                self._time_left(),
                *self._epochs()[:2],
            ]
            self._say("; ".join(filter(None, status)))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
