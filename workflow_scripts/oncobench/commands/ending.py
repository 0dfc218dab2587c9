"""A run's last words: the main table and the report's path, or the one error and its log."""

import csv
import os
import time
from pathlib import Path
from typing import Any

from oncobench.plan import Plan
from oncobench.workflow.logs import FAILED, FINISHED, log_of
from oncobench.workflow.running import QUIET

SHOWN = {"c_index": "Harrell's C", "auc": "AUC", "bacc": "Balanced accuracy", "brier": "Brier score"}


class Ending:
    """Planning has no pandas, so tables are read as plain CSV."""

    def __init__(self, plan: Plan, workflow: Any) -> None:
        self.plan, self.workflow, self.started = plan, workflow, time.time()
        self.results = Path(plan.config.results).expanduser()

    def success(self) -> str:
        """Scores are shown only by a run that has brought them up to date."""
        asked, lines = self.workflow.dag_settings, []
        targets = set() if asked.until or asked.omit_from else set(map(str, asked.targets)) or {"report"}
        for name in self.plan.config.run if {"metrics", "report"} & targets else ():
            lines += ["", *self._scores(name)]
        place = self.results / "report.html" if "report" in targets else self.results
        return "\n".join([*lines, "", f"The {'report is' if place.suffix else 'results are in'} {place.absolute()}"])

    def _scores(self, name: str) -> list[str]:
        with (self.results / name / "summary.csv").open(encoding="utf-8", newline="") as stream:
            found = {(row["model"], row["metric"]): row for row in csv.DictReader(stream) if row["subset"] == "all"}
        cohort, metrics = (
            self.plan.config.cohorts[name],
            [key for key in SHOWN if key in {metric for _, metric in found}],
        )
        marks = ["synthetic data"] * bool(cohort.phantoms) + ["validation patients"] * (cohort.score_on == "validation")
        table = [[name + "".join(f" ({mark})" for mark in marks), *map(SHOWN.__getitem__, metrics)]]
        table += [[f"  {model}", *(_cell(found.get((model, key), {})) for key in metrics)] for model in cohort.entries]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return lines if metrics else [f"{name} has no test scores."]

    def failure(self) -> str:
        """The first job that failed. One that was killed leaves a log without an end."""
        logs = [log for log in map(log_of, self.plan.jobs) if log.exists() and log.stat().st_mtime >= self.started - 1]
        texts = {log: log.read_text(errors="replace") for log in sorted(logs, key=lambda log: log.stat().st_mtime)}
        failed = [log for log in texts if FAILED in texts[log]]
        if failed:
            others = f", and {len(failed) - 1} more jobs failed" * (len(failed) > 1)
            return f"\nError: {texts[failed[0]].rpartition(FAILED)[2].strip()}\nIts log is {failed[0]}{others}"
        cut_short = [log for log in texts if FINISHED not in texts[log]]
        cause = "\nError: a job was stopped from outside, perhaps for lack of memory or time."
        return f"{cause}\nIts log is {cut_short[0]}" if cut_short else ""


def follow(plan: Plan, workflow: Any) -> Ending:
    """Hand a display to oncobench's logger, if that is in use and jobs are to run."""
    ending = Ending(plan, workflow)
    for handler in workflow.logger_manager.get_log_handlers():
        if hasattr(handler, "display") and not handler.common_settings.dryrun:
            from oncobench.commands.progress import Display  # Snakemake alone does not bring rich

            handler.display, os.environ[QUIET] = Display(ending), "1"
    return ending


def _cell(row: dict[str, str]) -> str:
    if not row.get("mean"):
        return ""
    bounds = f" ({float(row['ci_low']):.3f} to {float(row['ci_high']):.3f})" if row["ci_low"] else ""
    return f"{float(row['mean']):.3f}{bounds}"
