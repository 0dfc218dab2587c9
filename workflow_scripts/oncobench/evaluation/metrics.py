"""A cohort's metrics, from its runs' tables."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from oncobench.evaluation.bootstrap import Estimates, Resamples, interval, over_seeds
from oncobench.evaluation.comparisons import compare_models
from oncobench.evaluation.subsets import breasts_and_exams, subset_members
from oncobench.imaging.geometry import box_iou
from oncobench.storage.tables import BOX, PREDICTION_COLUMNS, read_csv, read_csvs, write_csv

SUBGROUP_SCORES = ["iou1", "pointing"]


def write_metrics(
    manifest: Path,
    splits: Path,
    parts: Path,
    predictions: list[Path],
    extras: list[Path],
    protocol: str,
    resamples: int,
    specificity: float,
    metrics: Path,
    summary: Path,
    comparisons: Path,
) -> None:
    folds = read_csv(splits)
    tested = read_csv(manifest).merge(folds.sample_id[folds.split == "test"])
    draws, members = Resamples(tested.patient_id, resamples), subset_members(tested, read_csv(parts))
    folders: dict[str, list[Path]] = defaultdict(list)
    for file in predictions:
        folders[file.parents[1].name].append(file.parent)
    declared = set(extras)
    runs = {model: [_load_run(folder, own, declared, specificity) for folder in own] for model, own in folders.items()}
    by_seed, summarised = [], []
    for model, own in folders.items():
        results: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(dict)
        sizes = {}
        for folder, run in zip(own, runs[model], strict=True):
            for subset, table, estimates in _score_run(run, tested, members, draws):
                if subset == "all":
                    estimates |= _whole_model_scores(folder, declared, run)
                sizes[subset] = len(table), int(table.label.sum())
                for metric, values in estimates.items():
                    results[subset, metric][int(folder.name.removeprefix("seed"))] = values
        for (subset, metric), seeds in results.items():
            points = pd.Series({seed: values[0] for seed, values in seeds.items()})
            by_seed += [(model, seed, subset, metric, value) for seed, value in points.items()]
            summarised.append(
                (
                    model,
                    subset,
                    metric,
                    points.mean(),
                    points.std(),
                    *interval(over_seeds(list(seeds.values()))),
                    *sizes[subset],
                )
            )
    tables = {
        metrics: pd.DataFrame(by_seed, columns=["model", "seed", "subset", "metric", "value"]),
        summary: pd.DataFrame(
            summarised, columns=["model", "subset", "metric", "mean", "sd", "ci_low", "ci_high", "n", "positives"]
        ),
        comparisons: compare_models(runs, draws),
    }
    for path, table in tables.items():
        table.insert(0, "protocol", protocol)
        table.insert(0, "cohort", manifest.parent.name)
        write_csv(table, path)


def _load_run(folder: Path, all_seeds: list[Path], declared: set[Path], specificity: float) -> pd.DataFrame:
    """The predictions, with a further column for each score that is averaged over samples."""
    run = read_csv(folder / "predictions.csv")[PREDICTION_COLUMNS]
    healthy = read_csv(folder / "validation.csv").query("label == 0")
    if len(healthy):
        cut_off = run.fold.map(healthy.groupby("fold").probability.quantile(specificity, interpolation="higher"))
        run["sensitivity_at_fixed"] = (run.probability > cut_off).where(cut_off.notna() & (run.label == 1))
        run["specificity_at_fixed"] = (run.probability <= cut_off).where(cut_off.notna() & (run.label == 0))
    if folder / "image_scores.csv" in declared:
        run = run.merge(read_csv(folder / "image_scores.csv"), how="left")
    if folder / "patches.csv" in declared and len(all_seeds) > 1:
        tops = {
            seed: read_csv(seed / "patches.csv")
            .query("rank == 1")
            .set_index("sample_id")[BOX]
            .reindex(run.sample_id)
            .to_numpy(float)
            for seed in all_seeds
        }
        run["seed_agreement"] = over_seeds(
            [box_iou(tops[folder], tops[other]) for other in all_seeds if other != folder]
        )
    return run


def _score_run(
    run: pd.DataFrame, tested: pd.DataFrame, members: dict[str, pd.Series], draws: Resamples
) -> Iterator[tuple[str, pd.DataFrame, Estimates]]:
    scores = [name for name in run if name not in PREDICTION_COLUMNS]
    for subset, samples in members.items():
        table = run[run.sample_id.isin(samples)]
        if len(table) or subset == "all":
            yield (
                subset,
                table,
                draws.estimate(table, [name for name in scores if subset == "all" or name in SUBGROUP_SCORES]),
            )
    for subset, table in breasts_and_exams(run, tested):
        yield subset, table, draws.estimate(table)


def _whole_model_scores(folder: Path, declared: set[Path], run: pd.DataFrame) -> Estimates:
    """These have no interval: they are not averages over test patients."""
    scores = {}
    if folder / "model_scores.csv" in declared:
        scores = dict(read_csv(folder / "model_scores.csv").to_numpy())
    if folder / "test_by_epoch.csv" in declared:
        scores["bacc_best_test_epoch"] = best_test_epoch(read_csv(folder / "test_by_epoch.csv"), run)
    return {name: np.array([value], float) for name, value in scores.items()}


def best_test_epoch(by_epoch: pd.DataFrame, run: pd.DataFrame) -> float:
    """Balanced accuracy at the epoch that suits the test set best: the authors' rule, and optimistic."""
    epochs = by_epoch.set_index("sample_id").reindex(run.sample_id).dropna(axis=1)
    flagged, ill = epochs >= 0.5, run.label.to_numpy() == 1
    return float(((flagged[ill].mean() + 1 - flagged[~ill].mean()) / 2).max())


def gather_tables(tables: list[Path], gathered: Path) -> None:
    write_csv(read_csvs(tables), gathered)
