"""Jobs as Snakemake sees them: one rule for each stage, with a wildcard that names the job."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from oncobench.storage.files import fingerprint, write_text
from oncobench.workflow.content import output_hash
from oncobench.workflow.job import Job
from oncobench.workflow.keys import key_file, library_version, seems_fresh

Wildcards = Any
FORCED = "ONCOBENCH_FORCED"  # in the environment, which a cluster hands on to its jobs
EVERYTHING = "*"
MOST_GROWTH = 4


def forced_by(options: Any) -> list[str]:
    """The rules, steps and files that Snakemake's options `--forceall`, `--forcerun` and `--force` name."""
    targets = options.targets or ["report"]
    names = [*options.forcerun, *(targets if options.forcetargets else ()), *[EVERYTHING] * options.forceall]
    return sorted(map(str, names))


def is_forced(job: Job, names: Iterable[str]) -> bool:
    """A forced job does its work anew, whatever its key."""
    own = {EVERYTHING, job.rule, job.stage.step}
    return any(name in own or Path(name).absolute() in map(Path.absolute, job.outputs) for name in names)


def forced_names() -> list[str]:
    """What the run that started this job forces."""
    return list(json.loads(os.getenv(FORCED) or "[]"))


class Rule:
    """The jobs of one stage. The methods that take wildcards serve as the rule's directives."""

    def __init__(self, jobs: Iterable[Job], workflow: Any) -> None:
        self.jobs, self.workflow = {job.at.name: job for job in jobs}, workflow
        example = next(iter(self.jobs.values()))
        self.name, self.stage, self.outputs = example.rule, example.stage, example.declared()
        self.results = example.at.results.as_posix()
        self.log = f"{self.results}/logs/{self.name}" + ("/{job}.log" if example.at.name else ".log")
        self.constraint = "|".join(map(re.escape, self.jobs))
        self._inputs = cache(self._find_inputs)

    def job(self, wildcards: Wildcards) -> Job:
        """The job that Snakemake asks about."""
        return self.jobs[wildcards.get("job", "")]

    def inputs(self, wildcards: Wildcards) -> list[str]:
        """Other jobs' outputs and, if the job is not fresh, a new file that makes Snakemake run it."""
        return self._inputs(self.job(wildcards).at.name)

    def _find_inputs(self, name: str) -> list[str]:
        job = self.jobs[name]
        inputs, existing = list(dict.fromkeys(map(str, job.inputs))), list(filter(Path.exists, job.outputs))
        forced = is_forced(job, forced_by(self.workflow.dag_settings))
        if not existing or (not forced and seems_fresh(job, self._software(job))):
            return inputs
        # Snakemake passes over a newer input whose content it has seen, and any input older than the outputs.
        notice = key_file(job.outputs[0]).with_suffix(".outdated")
        write_text(f"{time.time_ns()}\n", notice)
        noticed = notice.stat().st_mtime
        for output in existing:
            if output.stat().st_mtime >= noticed:
                os.utime(output, (noticed - 2, noticed - 2))
        return [*inputs, str(notice)]

    def environment(self, wildcards: Wildcards) -> str:
        """The conda environment's file."""
        return str(self._environment(self.job(wildcards)))

    def _environment(self, job: Job) -> Path:
        return Path(job.at.conda or Path(self.workflow.basedir, "envs", f"{self.stage.environment}.yaml")).absolute()

    def software(self, wildcards: Wildcards) -> str:
        """A stamp of the job's libraries, whether they are the launcher's or conda's."""
        return self._software(self.job(wildcards))

    def _software(self, job: Job) -> str:
        methods = sorted(map(str, self.workflow.deployment_settings.deployment_method))
        versions = [library_version(name) for name in self.stage.libraries]
        return fingerprint(versions, methods, methods and output_hash(self._environment(job)))

    def need(self, name: str) -> Callable[[Wildcards], int]:
        """One of the job's `Needs`."""
        return lambda wildcards: int(getattr(self.job(wildcards).needs, name))

    def memory(self, wildcards: Wildcards, attempt: int) -> int:
        """Memory grows on each retry, up to a cap: a long training is also retried at each time limit."""
        return self.job(wildcards).needs.memory_mb * min(attempt, MOST_GROWTH)


def rules_of(jobs: Iterable[Job], workflow: Any) -> list[Rule]:
    """A rule for each stage among the jobs."""
    by_rule: dict[str, list[Job]] = {}
    for job in jobs:
        by_rule.setdefault(job.rule, []).append(job)
    return [Rule(own, workflow) for own in by_rule.values()]


def stop_submission_timers(workflow: Any) -> None:
    """Snakemake's limiter of submissions leaves a repeating timer behind for each finished job, and has no switch.

    A local run has no submissions to limit. `make bench ROWS=scheduler` measures what the timers cost.
    """
    if workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None
