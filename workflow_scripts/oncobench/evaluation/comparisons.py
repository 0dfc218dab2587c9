"""Paired comparisons between models, on the test samples that both have scored."""

import math
from itertools import combinations

import numpy as np
import pandas as pd

from oncobench.evaluation.bootstrap import Resamples, interval, over_seeds
from oncobench.tasks.base import Estimates

COLUMNS = ["metric", "model", "other", "difference", "ci_low", "ci_high", "p", "n"]


def compare_models(runs: dict[str, list[pd.DataFrame]], resamples: Resamples) -> pd.DataFrame:
    """A row per pair of models and metric. `runs` has each model's predictions, seed by seed."""
    known: dict[tuple[str, frozenset[str]], Estimates] = {}

    def estimates(model: str, samples: frozenset[str]) -> Estimates:
        if (model, samples) not in known:
            seeds = [
                resamples.estimate(run[run.sample_id.isin(samples)], ["iou1"] if "iou1" in run else [])
                for run in runs[model]
            ]
            known[model, samples] = {
                metric: over_seeds([seed[metric] for seed in seeds])
                for metric in (*resamples.task.compared, "iou1")
                if metric in seeds[0]
            }
        return known[model, samples]

    rows, scored = [], {model: frozenset(seeds[0].sample_id) for model, seeds in runs.items()}
    for model, other in combinations(runs, 2):
        if not (shared := scored[model] & scored[other]):
            continue
        ours, theirs = estimates(model, shared), estimates(other, shared)
        for metric in (name for name in ours if name in theirs):
            difference = ours[metric] - theirs[metric]
            if not np.isnan(difference[0]):
                rows.append(
                    (
                        metric,
                        model,
                        other,
                        difference[0],
                        *interval(difference),
                        _p_value(difference, len(resamples.patients)),
                        len(shared),
                    )
                )
    table = pd.DataFrame(rows, columns=COLUMNS)
    return table.assign(p_holm=table.groupby("metric").p.transform(holm))


def _p_value(difference: np.ndarray, patients: int) -> float:
    """From the bootstrap's standard error: counting resamples cannot reach the p that many pairs need."""
    error = float(np.nanstd(difference[1:]))
    if error < 1e-12:  # the same in every resample; a sign test on all patients gives the least that p could be
        return 2.0 ** (1 - patients) if difference[0] else 1.0
    return math.erfc(abs(difference[0]) / error / math.sqrt(2))


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's correction for many comparisons."""
    rising = p_values.sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)
