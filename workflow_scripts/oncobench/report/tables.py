"""The report's tables of results."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from oncobench.cohorts.study import Cell, Table
from oncobench.report.cells import estimate
from oncobench.report.results import LEVEL, CohortResults
from oncobench.tasks.base import net_benefit

HOW_TO_READ = "A cell has the mean over seeds, ± the standard deviation of several, and a 95% interval over patients."
SUBSETS = {
    "lesions": ("Malignant against benign lesions", "Normal images are left out, so finding a lesion is not enough."),
    "per breast": ("Per breast", "A breast scores the mean of its views, unless the model judges them together."),
    "per exam": ("Per exam", "An exam scores its more suspicious breast."),
    "kept under strict": ("Without the samples that strict leaves out", "The same predictions, on fewer samples."),
}
OUTCOMES = {"True positives": (1, 1), "False negatives": (1, 0), "False positives": (0, 1), "True negatives": (0, 0)}


def by_model(cohort: CohortResults, metrics: dict[str, str], subset: str = "all", chance: bool = False) -> pd.DataFrame:
    """A row for each model and a column for each metric that has a value. `chance` adds random patches' score."""

    def cell(model: str, metric: str) -> Cell | str:
        found, random = estimate(cohort.row(model, metric, subset)), chance and cohort.row(model, f"random_{metric}")
        if random and isinstance(found, Cell):
            return Cell(f"{found}\nrandom {random.mean:.3f}", found.numbers | {"random": random.mean})
        return found

    rows = [[cell(model, metric) for metric in metrics] for model in cohort.models]
    cells = pd.DataFrame(rows, list(cohort.models), list(metrics.values()), dtype=object)
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any()]
    cells.insert(0, "Model", [cohort.label(model) for model in cells.index])
    return cells


def _size(row: Any) -> Cell:
    return Cell(f"{row.positives:,} of {row.n:,}\n({row.positives / row.n:.0%})", {"": row.positives, "of": row.n})


def _main_metrics(cohort: CohortResults, subset: str, published: pd.DataFrame) -> pd.DataFrame:
    names = cohort.task.headline
    cells = by_model(cohort, names, subset)
    if cells.empty:
        return cells
    sizes = [cohort.size(model, subset) for model in cells.index]
    cells.insert(1, "Positive", list(map(_size, sizes)))
    figures = {
        row.model: Cell(
            f"{row.value:.3f}\n{names.get(row.metric, row.metric)}\n{row.reference}",
            {"": row.value, "metric": row.metric, "source": row.reference},
        )
        for row in published.itertuples()
    }
    if any(model in figures for model in cells.index):
        cells["Published"] = [figures.get(model, "") for model in cells.index]
    whole = max(sizes, key=lambda row: row.n)
    name, baseline = cohort.task.baseline(whole.positives, whole.n)
    scores = {names[metric]: Cell(f"{value:.3f}", {"": value}) for metric, value in baseline.items()}
    cells.loc[""] = [({"Model": name, "Positive": _size(whole)} | scores).get(column, "") for column in cells]
    return cells


def headline(cohort: CohortResults, published: pd.DataFrame) -> Table:
    """The main results, beside any published figures."""
    cells = _main_metrics(cohort, "all", published)
    note = f"{HOW_TO_READ} An empty cell is undefined. The last row is what a model that looks at nothing would score."
    note += f" {cohort.words.published_note}" * ("Published" in cells)
    return Table("results", f"Results on the {cohort.side} set", note, cells)


def calibration(cohort: CohortResults) -> Iterator[Table]:
    """Whether the probabilities can be taken at face value, and what acting on them would gain."""
    benefits = {
        name: f"Net benefit at {name[12:]}" for name in cohort.summary.metric if name.startswith("net_benefit_")
    }
    note = "A calibrated model has as many observed outcomes as expected ones, and a slope of 1."
    yield Table("calibration", "Calibration", note, by_model(cohort, cohort.task.further))
    note = "A model is worth using at a risk threshold only where it beats treating all and treating none."
    if len(cells := by_model(cohort, benefits)):
        whole = max((seeds[0] for seeds in cohort.predictions.values()), key=len)
        gains = (float(net_benefit(risk := cohort.task.risk(whole), 1 - risk, float(name[12:]))) for name in benefits)
        cells.loc["all treated"] = ["treat all", *(Cell(f"{gain:.3f}", {"": gain}) for gain in gains)]
        note += " Treating none scores 0." + " Models that scored fewer samples are left out." * bool(cohort.partial)
        yield Table("net-benefit", "Net benefit", note, cells.drop(index=cohort.partial, errors="ignore"))


def further_tables(cohort: CohortResults) -> Iterator[Table]:
    """Those without rows are not shown."""
    note = (
        "The first model's score less the second's, on the same resamples of the patients whom both scored. The "
        f"verdict needs a p below {LEVEL} after Holm's correction for all pairs, so an interval alone may seem "
        "clearer. It holds for these trainings: where seeds differ as much as models do, others could change it."
    )
    yield Table("comparisons", "Paired comparisons", note, _comparisons(cohort))
    note = f"{cohort.task.headline[cohort.task.lead]} of each model. Small groups say little, so mind the intervals."
    yield Table("subgroups", "Subgroups", note, _subgroups(cohort))
    for subset, (heading, note) in SUBSETS.items():
        yield Table(subset.replace(" ", "-"), heading, note, _main_metrics(cohort, subset, pd.DataFrame()))
    operating = {"sensitivity_at_fixed": "Sensitivity", "specificity_at_fixed": "Specificity reached"}
    heading = f"At a specificity of {cohort.design.specificity:.0%}"
    cells = by_model(cohort, operating | {"average_precision": "Average precision"})
    yield Table("operating-point", heading, "The threshold was fixed on validation samples.", cells)
    yield Table(
        "confusion", "Right and wrong calls", "Counts at each model's threshold, averaged over seeds.", _calls(cohort)
    )
    if "bacc_best_test_epoch" in set(cohort.summary.metric):
        optimistic = {"bacc": "Epoch chosen on validation", "bacc_best_test_epoch": "Epoch chosen on test (optimistic)"}
        note = "Balanced accuracy. Choosing on the test set overstates a model."
        yield Table("best-test-epoch", "The authors' selection rule", note, by_model(cohort, optimistic))


def _calls(cohort: CohortResults) -> pd.DataFrame:
    rows = []
    for model, seeds in cohort.predictions.items():
        if cohort.row(model, "sensitivity"):
            pooled = pd.concat(seeds)
            counts = pooled.value_counts(["label", "prediction"]) / len(seeds)
            numbers = [pooled.threshold.mean(), *(counts.get(pair, 0) for pair in OUTCOMES.values())]
            rows.append([cohort.label(model), *(Cell(f"{number:.4g}", {"": number}) for number in numbers)])
    return pd.DataFrame(rows, columns=["Model", "Threshold", *OUTCOMES])


def _subgroups(cohort: CohortResults) -> pd.DataFrame:
    groups = [subset for subset in dict.fromkeys(cohort.summary.subset) if ": " in subset or subset.startswith("has ")]
    sizes = [
        max(filter(None, (cohort.size(model, group) for model in cohort.models)), key=lambda row: row.n)
        for group in groups
    ]
    lead = cohort.task.lead
    scores = {model: [estimate(cohort.row(model, lead, group)) for group in groups] for model in cohort.models}
    return pd.DataFrame({"Subgroup": groups, "Positive": map(_size, sizes), **scores})


def _comparisons(cohort: CohortResults) -> pd.DataFrame:
    def cell(row: Any) -> Cell:
        leads = (row.difference > 0) != (row.metric in cohort.task.lower_is_better)
        verdict = f"{row.model if leads else row.other} is better" if row.p_holm < LEVEL else "cannot be told apart"
        bounds = "" if pd.isna(row.ci_low) else f" ({row.ci_low:+.3f} to {row.ci_high:+.3f})"
        numbers = {"": row.difference, "ci_low": row.ci_low, "ci_high": row.ci_high, "p_holm": row.p_holm}
        return Cell(f"{row.difference:+.3f}{bounds}\n{verdict}, p = {row.p_holm:.2g}", numbers)

    pairs: dict[str, dict[str, Cell | str]] = {}
    for row in cohort.comparisons.itertuples():
        pair = f"{row.model} against {row.other}"
        pairs.setdefault(pair, {"Models": pair})[cohort.task.headline.get(row.metric, "IoU 1")] = cell(row)
    return pd.DataFrame(pairs.values(), dtype=object).fillna("")
