"""How a run's jobs are started, and started again. Only this file touches private parts of Snakemake."""

import sys
from typing import Any

from oncobench.workflow.job import STEPS, Job
from oncobench.workflow.logs import Cause, cause_of_failure
from oncobench.workflow.rules import Rule
from oncobench.workflow.workers import start_workers

FEWEST_JOBS_FOR_WORKERS = 6
RETRIES = {Cause.INPUT: 0, Cause.FAULT: 1, Cause.MEMORY: 3}  # at most; a long training may meet many time limits


def steps_of(jobs: list[Job]) -> dict[str, str]:
    """Each rule's step. A helping rule belongs to the earliest step that needs it."""
    steps, makers = {job.rule: job.stage.step for job in jobs}, {path: job for job in jobs for path in job.outputs}
    waiting = [job for step in STEPS for job in jobs if job.stage.step == step][::-1]
    while waiting:
        job = waiting.pop()
        for maker in (makers[path] for path in job.inputs if path in makers):
            if not steps[maker.rule]:
                steps[maker.rule] = steps[job.rule]
                waiting.append(maker)
    return steps


def priorities_of(jobs: list[Job]) -> dict[str, int]:
    """Earlier steps go first, so that every cohort's audit speaks before any long training starts."""
    return {rule: len(STEPS[STEPS.index(step) :]) if step in STEPS else 0 for rule, step in steps_of(jobs).items()}


def prepare_scheduler(workflow: Any, rules: list[Rule]) -> None:
    """Call this once Snakemake knows which jobs it will run."""
    _retry_by_cause(workflow.scheduler, {rule.name: rule for rule in rules})
    if workflow.local_exec:
        stop_submission_timers(workflow)
        same_libraries = not workflow.deployment_settings.deployment_method
        if same_libraries and sys.platform == "linux" and len(workflow.dag) >= FEWEST_JOBS_FOR_WORKERS:
            workflow.oncobench_workers = start_workers()


def stop_submission_timers(workflow: Any) -> None:
    """Snakemake's limiter of submissions leaves a repeating timer behind for each finished job, and has no switch.

    A local run has no submissions to limit. `make bench ROWS=scheduler` measures what the timers cost.
    """
    workflow.scheduler.job_rate_limiter = None


def _retry_by_cause(scheduler: Any, rules: dict[str, Rule]) -> None:
    """Snakemake would spend all of `--retries` on any failure."""
    handle_error = scheduler._handle_error

    def judged(failed: Any, *arguments: Any, **options: Any) -> None:
        if failed.is_group() or not (rule := rules.get(failed.rule.name)):
            handle_error(failed, *arguments, **options)
            return
        job = rule.job(failed.wildcards)
        cause = cause_of_failure(job)
        if rule.failures[job.at.name, cause] >= RETRIES.get(cause, failed.restart_times):
            failed.attempt = failed.restart_times + 1
        handle_error(failed, *arguments, **options)
        rule.failures[job.at.name, cause] += 1

    scheduler._handle_error = judged
