"""The report's tables. Each is also saved as CSV and LaTeX."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from oncobench.cohorts.study import Table
from oncobench.report.results import CohortResults
from oncobench.storage.files import write_text
from oncobench.storage.tables import write_csv

OVERLAPS = {
    f"{kind.lower()}{suffix}": f"{kind} {suffix.strip('_')}"
    for kind in ("IoU", "DSC")
    for suffix in ("1", "10", "_all")
}
COHERENCE = {
    "relevance": "Relevance",
    "test_relevance": "Relevance on test",
    "specialization": "Specialization: type",
    "specialization_shape": "shape",
    "specialization_margin": "margin",
    "test_specialization_margin": "margin, on test",
    "specialization_morphology": "morphology",
    "specialization_distribution": "distribution",
    "uniqueness": "Uniqueness",
    "coverage": "Coverage",
    "class_specific": "Class-specific",
}
COMPACTNESS = {
    "active_prototypes": "Active prototypes",
    "local_positive": "For, per image",
    "local_negative": "Against, per image",
    "prototypes_per_decision": "Making up 90% of a decision",
    "sparsity": "Sparsity",
    "abstention": "Abstentions",
}
FAITHFULNESS = {
    "deletion": "Drop, top patches removed",
    "random_deletion": "Drop, random patches removed",
    "faithfulness": "Difference",
    "stability": "Stability",
    "seed_agreement": "Agreement between seeds",
}
LATEX_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
LATEX_ESCAPES = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: rf"\text{name}{{}}" for mark, name in LATEX_NAMES.items()}
    | {"±": r"$\pm$", "×": r"$\times$", "–": "--", "[": "{[}", "]": "{]}"}
)
LEVEL = 0.05
UNDECIDED = "cannot be told apart"


def save_table(table: Table, title: str, csv: Path, latex: Path) -> None:
    """`title` names the cohort."""
    flat = table.cells.replace("\n", " ", regex=True)
    write_csv(flat.assign(Cohort=title), csv)
    style = flat.style.hide().format(_latex).format_index(_latex, axis=1)
    write_text(style.to_latex(hrules=True, caption=_latex(f"{table.heading}: {title}.")), latex)


def _latex(text: object) -> str:
    return str(text).translate(LATEX_ESCAPES)


def _estimate(row: Any) -> str:
    if row is None:
        return ""
    digits = 3 if abs(row.mean) < 2 else 1
    spread = "" if pd.isna(row.sd) else f" ± {row.sd:.{digits}f}"
    bounds = "" if pd.isna(row.ci_low) else f"\n({row.ci_low:.3f} to {row.ci_high:.3f})"
    return f"{row.mean:.{digits}f}{spread}{bounds}"


def _by_model(
    cohort: CohortResults, metrics: dict[str, str], subset: str = "all", chance: bool = False
) -> pd.DataFrame:
    def cell(model: str, metric: str) -> str:
        random = chance and cohort.row(model, f"random_{metric}")
        return _estimate(cohort.row(model, metric, subset)) + (f"\nrandom {random.mean:.3f}" if random else "")

    cells = pd.DataFrame(
        [[cell(model, metric) for metric in metrics] for model in cohort.models],
        list(cohort.models),
        list(metrics.values()),
    )
    cells = cells.loc[(cells != "").any(axis=1), (cells != "").any()]
    cells.insert(0, "Model", [cohort.label(model) for model in cells.index])
    return cells


def _size(row: Any) -> str:
    return f"{row.positives:,} of {row.n:,}\n({row.positives / row.n:.0%})" if row else ""


def _main_metrics(cohort: CohortResults, subset: str, published: pd.DataFrame) -> pd.DataFrame:
    names = cohort.task.headline
    cells = _by_model(cohort, names, subset)
    sizes = [cohort.size(model, subset) for model in cells.index]
    cells.insert(1, "Positive", [_size(row) for row in sizes])
    figures = {
        row.model: f"{row.value:.3f} {names.get(row.metric, row.metric).replace('Bal', 'bal')}\n{row.reference}"
        for row in published.itertuples()
    }
    if any(model in figures for model in cells.index):
        cells["Published"] = [figures.get(model, "") for model in cells.index]
    if cells.empty:
        return cells
    whole = max(sizes, key=lambda row: row.n)
    name, baseline = cohort.task.baseline(whole.positives, whole.n)
    cells.loc[""] = {"Model": name, "Positive": _size(whole)} | {
        names[metric]: f"{value:.3f}" for metric, value in baseline.items() if names[metric] in cells
    }
    return cells.fillna("")


def headline(cohort: CohortResults, published: pd.DataFrame) -> Table:
    """The main results, beside any published figures."""
    note = (
        "Mean ± standard deviation over seeds, and a 95% interval from resampling patients. An empty cell is undefined."
    )
    note = f"{note} {cohort.words.published_note}".strip()
    return Table("results", f"Results on the {cohort.side} set", note, _main_metrics(cohort, "all", published))


def further_tables(cohort: CohortResults) -> Iterator[Table]:
    """Those without rows are not shown."""
    subsets = list(dict.fromkeys(cohort.summary.subset))
    for subset, heading, note in [
        (
            "lesions",
            "Malignant against benign lesions",
            "Normal images are left out, so finding a lesion is not enough.",
        ),
        ("per breast", "Per breast", "A breast scores the mean of its views, unless the model judges them together."),
        ("per exam", "Per exam", "An exam scores its more suspicious breast."),
        (
            "kept under strict",
            "Without the samples that strict leaves out",
            "The same predictions, on fewer test samples.",
        ),
    ]:
        if subset in subsets:
            yield Table(subset.replace(" ", "-"), heading, note, _main_metrics(cohort, subset, pd.DataFrame()))
    operating = {
        "sensitivity_at_fixed": "Sensitivity",
        "specificity_at_fixed": "Specificity reached",
        "average_precision": "Average precision",
    }
    benefits = {
        name: f"Net benefit at {name[12:]}" for name in cohort.summary.metric if name.startswith("net_benefit_")
    }
    yield Table(
        "calibration",
        "Calibration and decisions",
        "A calibrated model has as many observed outcomes as expected ones, and a slope of 1.",
        _by_model(cohort, cohort.task.further | benefits),
    )
    yield Table(
        "operating-point",
        f"At a specificity of {cohort.design.specificity:.0%}",
        "The threshold was fixed on validation samples.",
        _by_model(cohort, operating),
    )
    optimistic = {"bacc": "Epoch chosen on validation", "bacc_best_test_epoch": "Epoch chosen on test (optimistic)"}
    if "bacc_best_test_epoch" in set(cohort.summary.metric):
        yield Table(
            "best-test-epoch",
            "The authors' selection rule",
            "Balanced accuracy. Choosing on the test set overstates a model.",
            _by_model(cohort, optimistic),
        )
    yield Table(
        "subgroups",
        "Subgroups",
        f"{cohort.task.headline[cohort.task.lead]}. Small groups say little: mind the intervals.",
        _subgroups(cohort, subsets),
    )
    yield Table(
        "comparisons",
        "Paired comparisons",
        "On the same resamples of patients; p is Holm-corrected within each metric.",
        _comparisons(cohort),
    )


def explanation_tables(cohort: CohortResults) -> Iterator[Table]:
    """These have rows only for the models whose patches were scored."""
    gains = {name: name.removeprefix("gain_") for name in cohort.summary.metric if name.startswith("gain_")}
    note = f"The fall in {cohort.task.headline[cohort.task.lead]} when the trained model must do without it, paired."
    yield Table("gains", "What each modality adds", note, _by_model(cohort, gains))
    ranked_by = "true" if cohort.design.protocol == "published" else "predicted"
    note = (
        f"The best of the top 1, top 10 or all patches, ranked for the {ranked_by} class, "
        "beside as many random patches on tissue."
    )
    yield Table(
        "localisation",
        "Localisation of each image's best-matched lesion",
        note,
        _by_model(cohort, OVERLAPS | {"pointing": "Pointing game"}, chance=True),
    )
    for name, heading, pattern in (
        ("every-lesion", "Localisation, averaged over each image's lesions", "{}_mean"),
        ("masks", "Localisation against pixel masks", "mask_{}"),
    ):
        yield Table(
            name,
            heading,
            note,
            _by_model(cohort, {pattern.format(key): text for key, text in OVERLAPS.items()}, chance=True),
        )
    note = (
        "The drop is in the predicted class's probability, "
        f"on up to {cohort.words.probed} test images per seed, malignant first. "
        "Stability and agreement are the IoU of the top patch with itself after a small shift and noise, "
        "and under another seed."
    )
    yield Table("faithfulness", "Faithfulness", note, _by_model(cohort, FAITHFULNESS))
    yield Table(
        "coherence",
        "Prototype quality (PEF-Coh)",
        "From each prototype's ten nearest training images.",
        _by_model(cohort, COHERENCE),
    )
    yield Table("compactness", "Compactness", "How much there is to read.", _by_model(cohort, COMPACTNESS))


def _subgroups(cohort: CohortResults, subsets: list[str]) -> pd.DataFrame:
    groups = [subset for subset in subsets if ": " in subset or subset.startswith("has ")]
    sizes = [
        max(filter(None, (cohort.size(model, group) for model in cohort.models)), key=lambda row: row.n)
        for group in groups
    ]
    scores = {
        model: [_estimate(cohort.row(model, cohort.task.lead, group)) for group in groups] for model in cohort.models
    }
    return pd.DataFrame({"Subgroup": groups, "Positive": map(_size, sizes), **scores})


def _comparisons(cohort: CohortResults) -> pd.DataFrame:
    def cell(row: Any) -> str:
        leads = (row.difference > 0) != (row.metric in cohort.task.lower_is_better)
        verdict = f"{row.model if leads else row.other} is better" if row.p_holm < LEVEL else UNDECIDED
        bounds = "" if pd.isna(row.ci_low) else f" ({row.ci_low:+.3f} to {row.ci_high:+.3f})"
        return f"{verdict}\n{row.difference:+.3f}{bounds}, p = {row.p_holm:.2g}"

    pairs: dict[str, dict[str, str]] = {}
    for row in cohort.comparisons.itertuples():
        pair = f"{row.model} against {row.other}"
        pairs.setdefault(pair, {"Models": pair})[(cohort.task.headline | OVERLAPS)[row.metric]] = cell(row)
    return pd.DataFrame(pairs.values()).fillna("")
