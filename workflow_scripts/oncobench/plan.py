"""Every job of a run. This is the only wiring: Snakemake's rules are made from it."""

import json
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from oncobench.cohorts.jobs import CheckOverlap
from oncobench.cohorts.plan import CohortPlan, PlannedRun
from oncobench.cohorts.study import study_named
from oncobench.config.keys import Config, Entry
from oncobench.config.validation import config_error
from oncobench.evaluation.jobs import ComputeMetrics, GatherTables, ImportPredictions, RunTables, ScoreColumn
from oncobench.report.jobs import DescribeCohort, Design, ReportedModel, WriteReport
from oncobench.storage.files import Json
from oncobench.training.jobs import ChooseCandidate, Pilot, Predict, Train
from oncobench.workflow.job import STEPS, Job, UserFile

AnyPlan = CohortPlan[Any]
MINUTES_TO_PILOT, MINUTES_TO_PREDICT = 60, 240


class Plan:
    """The jobs of the cohorts in `run`, and of those whose models they borrow."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.cohorts = {
            name: CohortPlan(cohort, config, study_named(cohort.study)) for name, cohort in config.cohorts.items()
        }
        wanted = [self.cohorts[name] for name in config.run]
        runs = [self._runs(plan) for plan in wanted]
        metrics = list(map(_metrics, wanted, runs))
        sections = [job.section for job in map(partial(_section, self.cohorts), wanted, runs, metrics)]
        at = wanted[0].at
        self._pilot = GatherTables(at("pilot"), [pilot.estimate for plan in wanted for pilot in _pilots(plan)])
        overall: list[Job] = [
            GatherTables(at("metrics"), [job.metrics for job in metrics]),
            GatherTables(at("summary"), [job.summary for job in metrics]),
            GatherTables(at("comparisons"), [job.comparisons for job in metrics]),
            WriteReport(at(), sections, _as_recorded(config)),
        ]
        self._wanted = [job for plan in wanted for job in plan.jobs.values()] + overall
        every = [job for plan in self.cohorts.values() for job in plan.jobs.values()] + [*overall, self._pilot]
        self.jobs = list({job.outputs[0]: job for job in every}.values())

    def target(self, step: str) -> list[Path]:
        """The outputs of a step and of all before it. `download` and `pilot` stand apart."""
        if step == "pilot":
            return self._pilot.outputs if self._pilot.tables else []
        steps = STEPS[: STEPS.index(step) + 1] if step in STEPS else [step]
        return list(dict.fromkeys(path for job in self._wanted if job.stage.step in steps for path in job.outputs))

    def _runs(self, plan: AnyPlan) -> list[PlannedRun]:
        entries = plan.cohort.entries.values()
        return [self._run(plan, entry, seed) for entry in entries for seed in self.config.seeds_of(entry)]

    def _run(self, plan: AnyPlan, entry: Entry, seed: int) -> PlannedRun:
        scored = plan.scored
        if entry.column:
            at = plan.at_run(entry.name, seed)
            rated = plan.add(ScoreColumn(at, entry.column, scored.manifest, scored.blinded, plan.cohort.task))
            return PlannedRun(entry, seed, rated.predictions, rated.validation)
        if entry.predictions:
            table = UserFile(entry.predictions.replace("{seed}", str(seed)))
            given = ImportPredictions(
                plan.at_run(entry.name, seed), table, scored.manifest, scored.splits, plan.cohort.task
            )
            return PlannedRun(entry, seed, plan.add(given).predictions, given.validation)
        home = self.cohorts[entry.trained_on] if entry.trained_on else plan
        original = home.cohort.entries[entry.model] if entry.trained_on else entry
        assert original.spec
        training = _training(home, original, seed)
        predict = Predict(
            plan.at_run(entry.name, seed, replace(training.needs, minutes=MINUTES_TO_PREDICT), original.conda),
            training.trained,
            original.file,
            scored.blinded,
            scored.manifest,
            plan.study.borrowed_inputs(plan, home.cohort, original.spec) if entry.trained_on else training.model_inputs,
            plan.cohort.study,
            _overlap_check(plan, home) if entry.trained_on else None,
        )
        plan.add(predict)
        return PlannedRun(
            entry, seed, predict.predictions, predict.validation, training.trained if entry.spec else None
        )


def _training(plan: AnyPlan, entry: Entry, seed: int) -> Train | ChooseCandidate:
    trainings = _candidates(plan, entry, seed)
    first = trainings[0]
    if not entry.candidates:
        return first
    if any(job.model_inputs != first.model_inputs for job in trainings):
        raise config_error(
            f"cohorts.{plan.cohort.name}.models.{entry.name}.tune",
            "these candidates would read different images or features. Give each an entry of its own.",
        )
    at, trained = plan.at_run(entry.name, seed, first.needs, entry.conda), [job.trained for job in trainings]
    return plan.add(ChooseCandidate(at, plan.blinded, first.model_inputs, entry.file, trained, entry.candidates))


def _candidates(plan: AnyPlan, entry: Entry, seed: int) -> list[Train]:
    """A model that is not tuned is its own only candidate."""
    assert entry.spec
    cohort, jobs = plan.cohort, []
    for number, tuned in enumerate(entry.candidates or [{}]):
        spec = replace(entry.spec, settings=entry.spec.settings | tuned)
        folders = [cohort.name, entry.name, f"seed{seed}", *[f"candidate{number}"] * bool(tuned)]
        at = plan.at(*folders, needs=plan.study.needs(plan, spec), conda=entry.conda)
        inputs = plan.study.model_inputs(plan, spec, seed)
        jobs.append(plan.add(Train(at, plan.blinded, inputs, spec, seed, cohort.study, cohort.task)))
    return jobs


def _pilots(plan: AnyPlan) -> list[Pilot]:
    seeds, pilots = plan.config.seeds, []
    for entry in (entry for entry in plan.cohort.entries.values() if entry.spec):
        job = _candidates(plan, entry, seeds[0])[0]
        at = plan.at(
            plan.cohort.name, entry.name, needs=replace(job.needs, minutes=MINUTES_TO_PILOT), conda=entry.conda
        )
        runs = len(seeds) * max(1, len(entry.candidates))
        pilot = Pilot(at, job.blinded, job.model_inputs, job.spec, job.seed, job.study, job.task, runs)
        pilots.append(plan.add(pilot))
    return pilots


def _overlap_check(plan: AnyPlan, lender: AnyPlan) -> Path:
    at = plan.at(plan.cohort.name, f"disjoint-from-{lender.cohort.name}")
    both = plan, lender
    check = CheckOverlap(
        at,
        blinded=[own.blinded for own in both],
        inspected=[own.store.inspected for own in both],
        manifests=[own.manifest for own in both],
        tasks=[own.cohort.task for own in both],
        accept=plan.cohort.accept,
    )
    return plan.add(check).checked


def _metrics(plan: AnyPlan, runs: list[PlannedRun]) -> ComputeMetrics:
    cohort = plan.cohort
    job = ComputeMetrics(
        plan.at(cohort.name),
        plan.scored.manifest,
        plan.scored.splits,
        plan.store.lesions_or_scans,
        [
            RunTables(run.entry.name, run.seed, run.predictions, run.validation, plan.study.explain(plan, run))
            for run in runs
        ],
        study=cohort.study,
        task=cohort.task,
        protocol=cohort.protocol,
        resamples=plan.config.resamples,
        specificity=plan.config.specificity,
        thresholds=cohort.decision_thresholds,
        subgroups=cohort.subgroups,
        left_out_in_turn=cohort.left_out_in_turn,
    )
    return plan.add(job)


def _section(
    plans: dict[str, AnyPlan], plan: AnyPlan, runs: list[PlannedRun], metrics: ComputeMetrics
) -> DescribeCohort:
    cohort, config, models = plan.cohort, plan.config, []
    for entry in cohort.entries.values():
        own = [run for run in runs if run.entry is entry]
        trainings = [_training(plan, entry, run.seed) for run in own if run.trained]
        trained, histories = [job.trained for job in trainings], [job.history for job in trainings]
        origin = f"trained on {entry.trained_on}" if entry.trained_on else "a column" if entry.column else "external"
        models.append(ReportedModel(entry.name, origin, [run.predictions for run in own], trained, histories))
    design = Design(
        source=cohort.source,
        synthetic=cohort.phantoms is not None,
        task=cohort.task,
        protocol=cohort.protocol,
        split_by=None if cohort.is_external else cohort.split_by,
        scored_on="test" if cohort.is_external else cohort.score_on,
        split_seed=cohort.split_seed,
        reuses_split=bool(cohort.splits),
        external=cohort.is_external,
        seeds=config.seeds,
        resamples=config.resamples,
        specificity=config.specificity,
    )
    job = DescribeCohort(
        plan.at(cohort.name),
        design,
        plan.study.presentation(plan, runs),
        manifest=plan.scored.manifest,
        inspected=plan.store.inspected,
        splits=plan.scored.splits,
        audit=plan.audit,
        summary=metrics.summary,
        comparisons=metrics.comparisons,
        models=models,
        lenders={name: plans[name].blinded for entry in cohort.entries.values() if (name := entry.trained_on)},
        published_figures=UserFile(config.published_figures) if config.published_figures else None,
    )
    return plan.add(job)


def _as_recorded(config: Config) -> Json:
    """The keys with their defaults filled in, without what is derived from them."""
    recorded = json.loads(json.dumps(asdict(config), default=str))  # YAML reads a date as one
    for cohort in recorded["cohorts"].values():
        for derived in ("name", "given", "stated", "entries"):
            del cohort[derived]
    return recorded
