"""A cohort's metrics, from its runs' tables."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from oncobench.cohorts.study import study_named
from oncobench.evaluation.bootstrap import Resamples, interval, over_seeds
from oncobench.evaluation.comparisons import compare_models
from oncobench.evaluation.jobs import ComputeMetrics, RunTables
from oncobench.evaluation.subsets import subset_members
from oncobench.imaging.geometry import box_iou
from oncobench.storage.tables import BOX, read_csv, write_csv
from oncobench.tasks.base import Estimates, task_of

SUBGROUP_SCORES = ["iou1", "pointing"]
BY_SEED = ["model", "seed", "subset", "metric", "value"]
SUMMARY = ["model", "subset", "metric", "mean", "sd", "ci_low", "ci_high", "n", "positives"]


def write_metrics(job: ComputeMetrics) -> None:
    """All models and seeds are judged on the same resamples of the test patients."""
    judge, by_seed, summarised = Judge(job), [], []
    seeds_of: dict[str, list[RunTables]] = defaultdict(list)
    for tables in job.runs:
        seeds_of[tables.model].append(tables)
    runs = {model: [judge.load(tables, own) for tables in own] for model, own in seeds_of.items()}
    for model, own in seeds_of.items():
        results: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(dict)
        sizes, trials = {}, {}
        for tables, run in zip(own, runs[model], strict=True):
            for subset, table, estimates in judge.score(run, tables):
                sizes[subset] = len(table), int(judge.task.strata(table).sum())
                trials[subset] = judge.trials(table)
                for metric, values in estimates.items():
                    results[subset, metric][tables.seed] = values
        for (subset, metric), seeds in results.items():
            points = pd.Series({seed: values[0] for seed, values in seeds.items()})
            bounds = interval(over_seeds(list(seeds.values())), trials[subset].get(metric, 0))
            bounds = (np.nan, np.nan) if metric == "pairs" else bounds
            by_seed += [(model, seed, subset, metric, value) for seed, value in points.items()]
            summarised.append((model, subset, metric, points.mean(), points.std(), *bounds, *sizes[subset]))
    for path, table in (
        (job.metrics, pd.DataFrame(by_seed, columns=BY_SEED)),
        (job.summary, pd.DataFrame(summarised, columns=SUMMARY)),
        (job.comparisons, compare_models(runs, judge.draws)),
    ):
        table.insert(0, "protocol", job.protocol)
        table.insert(0, "cohort", job.at.name)
        write_csv(table, path)


class Judge:
    """A cohort's test set, with its subsets and resamples."""

    def __init__(self, job: ComputeMetrics) -> None:
        manifest, folds = read_csv(job.manifest), read_csv(job.splits)
        self.study, self.task = study_named(job.study), task_of(job.task, manifest)
        self.specificity, self.thresholds = job.specificity, job.thresholds
        self.columns = list(dict.fromkeys([*self.task.prediction_columns, "risk_score"]))
        self.tested = manifest.merge(folds.loc[folds.split == "test", ["sample_id", "fold"]])
        apart = self.tested.fold if self.task.within_folds or job.left_out_in_turn else None
        self.draws = Resamples(self.tested.patient_id, job.resamples, self.task, folds=apart)
        subgroups = self.study.subgroups(self.tested, read_csv(job.lesions_or_scans))
        self.members = subset_members(self.tested, subgroups, job.subgroups, job.left_out_in_turn)

    def load(self, tables: RunTables, all_seeds: list[RunTables]) -> pd.DataFrame:
        """The predictions, with a further column for each score that is averaged over samples."""
        run = read_csv(tables.predictions).filter(self.columns)
        run = run.join(self.task.at_operating_point(run, read_csv(tables.validation), self.specificity))
        if tables.explained.sample_scores:
            run = run.merge(read_csv(tables.explained.sample_scores), how="left")
        if tables.explained.patches and len(all_seeds) > 1:
            ours, *others = (_top_patches(seed, run) for seed in sorted(all_seeds, key=lambda seed: seed is not tables))
            run["seed_agreement"] = over_seeds([box_iou(ours, theirs) for theirs in others])
        return run

    def trials(self, table: pd.DataFrame) -> dict[str, int]:
        """How many patients each share rests on."""
        pointed = table.patient_id[table.pointing.notna()].nunique() if "pointing" in table else 0
        return self.task.trials(table) | {"pointing": pointed}

    def score(self, run: pd.DataFrame, tables: RunTables) -> Iterator[tuple[str, pd.DataFrame, Estimates]]:
        """Each subset with its rows and estimates."""
        averaged = [name for name in run if name not in self.columns]
        if run.empty:
            return
        whole = self.draws.estimate(run, averaged, self.thresholds, slope=True)
        yield "all", run, whole | _whole_model_scores(tables) | self._gains(run, tables, whole[self.task.lead])
        for subset, samples in self.members.items():
            if len(table := run[run.sample_id.isin(samples)]):
                yield subset, table, self.draws.estimate(table, [name for name in averaged if name in SUBGROUP_SCORES])
        for subset, table in self.study.coarser_units(read_csv(tables.predictions), self.tested):
            yield subset, table, self.draws.estimate(table)

    def _gains(self, run: pd.DataFrame, tables: RunTables, lead: np.ndarray) -> Estimates:
        """How far the lead metric falls without each input, on the same resamples."""
        gains = {}
        for name, scores in read_csv(tables.explained.without).groupby("without") if tables.explained.without else ():
            table = run.drop(columns=list(self.task.scores)).merge(scores)
            if table[list(self.task.scores)].notna().all(axis=None):
                gains[f"gain_{name}"] = lead - self.draws.estimate(table)[self.task.lead]
        return gains


def _top_patches(tables: RunTables, run: pd.DataFrame) -> np.ndarray:
    assert tables.explained.patches
    best = read_csv(tables.explained.patches).query("rank == 1").set_index("sample_id")
    return np.asarray(best[BOX].reindex(run.sample_id), float)


def _whole_model_scores(tables: RunTables) -> Estimates:
    """These have no interval: they are not averages over test patients."""
    scores = read_csv(tables.explained.model_scores).to_numpy() if tables.explained.model_scores else []
    return {name: np.array([value], float) for name, value in scores}
