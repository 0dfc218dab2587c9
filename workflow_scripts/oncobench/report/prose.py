"""The report's opening sentences, and the counts behind its flow diagram."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from oncobench.errors import listed
from oncobench.report.results import LEVEL, CohortResults
from oncobench.storage.files import Json


def summary(cohort: CohortResults) -> list[str]:
    """Paragraphs on the question and who was studied, on the best model, and on what is wrong with the data."""
    warnings = int((cohort.audit.severity == "warning").sum())
    audit = (
        f"The audit has {warnings} warning{'s' * (warnings > 1)} about the data."
        if warnings
        else "The audit has no warning."
    )
    synthetic = "These scores are synthetic: they show that the workflow runs, and nothing about patients."
    return [" ".join(_study(cohort)), " ".join([*_answer(cohort), *[synthetic] * cohort.design.synthetic]), audit]


def _study(cohort: CohortResults) -> Iterator[str]:
    rows = cohort.splits.merge(cohort.manifest[["sample_id", "label"]])
    used, tested = rows[(rows.fold == 0) & (rows.split != "excluded")], rows[rows.split == "test"]
    yield f"The models predict {cohort.task.question(cohort.manifest, cohort.words.outcome)}."
    yield f"The study used {_count(cohort, used)}."
    if len(tested):
        who = "All were scored" if len(tested) >= len(used) else f"The {cohort.side} set has {_count(cohort, tested)}"
        how = " by models that had not seen them" * (cohort.folds > 1)
        yield f"{who}{how}, and {tested.label.sum():,.0f} of these {cohort.words.unit} {cohort.words.positives}."
    if cohort.side == "validation":
        yield "The test set is sealed. These patients also chose epochs and settings, so their scores are optimistic."


def _answer(cohort: CohortResults) -> Iterator[str]:
    lead, title = next(iter(cohort.task.headline.items()))
    scored = [row for model in cohort.models if (row := cohort.row(model, lead))]
    if not scored:
        yield "No model can be judged on these outcomes." if cohort.predictions else "This cohort only trains models."
        return
    # A model that was scored on some patients only is not in the race.
    size = max(row.n for row in scored)
    rivals = [row for row in scored if row.n == size]
    best = max(rivals, key=lambda row: row.mean)
    bounds = "" if pd.isna(best.ci_low) else f" (95% interval {best.ci_low:.3f} to {best.ci_high:.3f})"
    among = f" Among the models that scored all {size:,}," if len(rivals) < len(scored) else ""
    highest = f"has the highest {title}," if len(rivals) > 1 else f"reaches {title}"
    yield f"{among} {best.model} {highest} {best.mean:.3f}{bounds}.".strip()
    if not best.ci_low > cohort.task.chance:
        yield "That is no better than chance." if best.ci_high < cohort.task.chance else "That may be chance."
    yield from _lead(cohort, best)
    for model, runs in cohort.predictions.items():
        if faults := list(filter(None, map(cohort.task.fault, runs))):
            yield f"{model} {faults[0]}{f' under {len(faults)} of {len(runs)} seeds' * (len(faults) < len(runs))}."
    if located := [row for model in cohort.models if (row := cohort.row(model, "iou1"))]:
        top = max(located, key=lambda row: row.mean)
        chance = cohort.row(top.model, "random_iou1").mean
        if top.ci_low > chance:
            yield f"The top patch of {top.model} overlaps lesions most: IoU {top.mean:.3f}, and {chance:.3f} at random."
        else:
            yield f"Even the top patch of {top.model}, which overlaps lesions most, may be no better than a random one."


def _lead(cohort: CohortResults, best: Any) -> Iterator[str]:
    """The verdicts are those of the table of paired comparisons."""
    pairs = cohort.comparisons
    pairs = pairs[(pairs.metric == cohort.task.lead) & (pairs.n == best.n)]
    pairs = pairs[(pairs.model == best.model) | (pairs.other == best.model)]
    others, clear = pairs.other.where(pairs.model == best.model, pairs.model), pairs.p_holm < LEVEL
    if clear.any():
        yield f"In paired comparisons, it is better than {listed(others[clear])}."
    if not clear.all():
        yield f"It cannot be told apart from {listed(others[~clear])}."


def _count(cohort: CohortResults, rows: pd.DataFrame) -> str:
    patients = f" of {rows.patient_id.nunique():,} patients" if cohort.words.unit != "patients" else ""
    return f"{len(rows):,} {cohort.words.unit}{patients}"


def flow(cohort: CohortResults) -> Json:
    """How many samples were listed, left out, and put on each side."""
    rows = cohort.splits.merge(cohort.manifest[["sample_id", "label"]])
    first, suffix = rows[rows.fold == 0], ", first fold" if cohort.folds > 1 else ""

    def count(part: pd.DataFrame) -> list[str]:
        positives = [f"{part.label.sum():,.0f} {cohort.words.classes[1]}"] * bool(part.label.notna().all())
        return [_count(cohort, part), *positives, *cohort.words.counts(part.sample_id)]

    excluded = first[first.split == "excluded"].groupby("reason")
    sides = {
        f"Training{suffix}": first[first.split == "train"],
        f"Validation{suffix}": first[first.split == "validation"],
        cohort.side.capitalize() + ", all folds" * bool(suffix): rows[rows.split == "test"],
    }
    return {
        "listed": count(first),
        "left_out": [f"{_count(cohort, part)}: {reason}" for reason, part in excluded] + cohort.words.left_out(),
        "sides": {name: count(part) for name, part in sides.items() if len(part)},
    }
