"""Jobs as Snakemake sees them: one rule for each stage, with a wildcard that names the job."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from oncobench.config.keys import Config
from oncobench.config.torch_builds import PYPI, with_build
from oncobench.storage.files import fingerprint, write_text
from oncobench.workflow.content import output_hash
from oncobench.workflow.job import Job
from oncobench.workflow.keys import key_file, library_version, seems_fresh
from oncobench.workflow.logs import Cause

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

    def __init__(self, jobs: Iterable[Job], config: Config, workflow: Any) -> None:
        self.jobs, self.config, self.workflow = {job.at.name: job for job in jobs}, config, workflow
        example = next(iter(self.jobs.values()))
        self.name, self.stage, self.outputs = example.rule, example.stage, example.declared()
        self.results = example.at.results.as_posix()
        name = self.name + "/{job}" * bool(example.at.name)
        self.log = f"{self.results}/logs/{name}.log"
        self.benchmark = f"{self.results}/benchmarks/{name}.tsv"
        self.failures = Counter[tuple[str, Cause]]()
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
        if job.at.conda:
            return Path(job.at.conda).absolute()
        pinned = Path(self.workflow.basedir, "envs", f"{self.stage.environment}.yaml").absolute()
        return _with_torch_build(pinned, self.config.torch_build, job.at.results)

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

    def memory(self, wildcards: Wildcards) -> int:
        """In MB. It doubles each time that the job was killed without warning, up to a cap."""
        job = self.job(wildcards)
        return job.memory_mb() * min(1 << self.failures[job.at.name, Cause.MEMORY], MOST_GROWTH)

    def minutes(self, wildcards: Wildcards) -> int:
        """They double each time that the job met its time limit."""
        job = self.job(wildcards)
        return min(job.needs.minutes << self.failures[job.at.name, Cause.TIME], self.config.max_job_minutes)


@cache
def _with_torch_build(pinned: Path, build: str, results: Path) -> Path:
    text = pinned.read_text(encoding="utf-8")
    if build == PYPI or (changed := with_build(text, build)) == text:
        return pinned
    write_text(changed, file := results.absolute() / "stores" / "envs" / f"{pinned.stem}-{build}.yaml")
    return file


def rules_of(jobs: Iterable[Job], config: Config, workflow: Any) -> list[Rule]:
    """A rule for each stage among the jobs."""
    by_rule: dict[str, list[Job]] = {}
    for job in jobs:
        by_rule.setdefault(job.rule, []).append(job)
    return [Rule(own, config, workflow) for own in by_rule.values()]
