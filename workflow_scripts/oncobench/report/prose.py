"""The report's sentences, and the counts behind its flow diagram."""

import pandas as pd

from oncobench.errors import some
from oncobench.report.results import CohortResults
from oncobench.report.tables import LEVEL
from oncobench.storage.files import Json

DATASETS = {
    "cbis-ddsm": "CBIS-DDSM (Sawyer-Lee et al. 2016, doi:10.7937/K9/TCIA.2016.7O02S9CY)",
    "cbis-ddsm-mass": "the films of CBIS-DDSM with a mass (Sawyer-Lee et al. 2016, doi:10.7937/K9/TCIA.2016.7O02S9CY)",
    "cmmd": "CMMD (Cui et al. 2021, doi:10.7937/tcia.eqde-4b16)",
    "vindr-mammo": "VinDr-Mammo (Pham et al. 2022, doi:10.13026/br2v-7517), with BI-RADS 4 and 5 as positive",
    "mmist-ccrcc-survival": "the TCGA patients of MMIST-ccRCC (Mota et al. 2024, arXiv:2405.01658), with their overall "
    "survival from Liu et al. 2018 (doi:10.1016/j.cell.2018.02.052)",
    "mmist-ccrcc": "MMIST-ccRCC (Mota et al. 2024, arXiv:2405.01658)",
}


def summary(cohort: CohortResults) -> str:
    """The best model, and whether its lead is real."""
    lead, title = next(iter(cohort.task.headline.items()))
    scored = [row for model in cohort.models if (row := cohort.row(model, lead))]
    if not cohort.predictions:
        return "This cohort has no test patients: it only trains models."
    if not scored:
        return "No model's test samples hold both classes, so none can be judged."
    # A model that was scored on some patients only is not in the race.
    size = max(row.n for row in scored)
    rivals = [row for row in scored if row.n == size]
    best = max(rivals, key=lambda row: row.mean)
    sentences = [
        f"Of {size:,} {cohort.side} {cohort.words.unit}, {best.positives:,} {cohort.words.positives}.",
        f"{best.model} has {f'the highest {title},' if len(rivals) > 1 else f'an {title} of'} {best.mean:.2f} (95% "
        f"interval {best.ci_low:.2f} to {best.ci_high:.2f}).",
    ]
    if best.ci_low <= cohort.task.chance:
        sentences.append("That cannot be told apart from chance.")
    pairs = cohort.comparisons.query(
        "metric == @lead and n == @size and (model == @best.model or other == @best.model)"
    )
    others = pairs.other.where(pairs.model == best.model, pairs.model)
    for names, verb in (
        (others[pairs.p_holm < LEVEL], "is better than"),
        (others[pairs.p_holm >= LEVEL], "cannot be told apart from"),
    ):
        if len(names):
            sentences.append(f"It {verb} {some(names, 4)}.")
    for model, runs in cohort.predictions.items():
        if faults := list(filter(None, map(cohort.task.fault, runs))):
            seeds = f" under {len(faults)} of {len(runs)} seeds" if len(faults) < len(runs) else ""
            sentences.append(f"{model} {faults[0]}{seeds}.")
    if located := [row for model in cohort.models if (row := cohort.row(model, "iou1"))]:
        top = max(located, key=lambda row: row.mean)
        chance = cohort.row(top.model, "random_iou1").mean
        if top.ci_low > chance:
            sentences.append(
                f"The top patch of {top.model} overlaps lesions most: IoU {top.mean:.2f}, "
                f"against {chance:.2f} at random."
            )
        else:
            sentences.append("No model's top patch finds lesions clearly better than a random one.")
    if cohort.design.synthetic:
        sentences.append("These scores are synthetic: they show that the workflow runs, and nothing about patients.")
    return " ".join(sentences)


def flow(cohort: CohortResults) -> Json:
    """How many samples were listed, left out, and put on each side."""
    rows = cohort.splits.merge(cohort.manifest[["sample_id", "label"]])
    first = rows[rows.fold == 0]

    def count(part: pd.DataFrame) -> str:
        patients = f" of {part.patient_id.nunique():,} patients" if cohort.words.unit != "patients" else ""
        return f"{len(part):,} {cohort.words.unit}{patients}; {part.label.sum():,.0f} {cohort.words.classes[1]}"

    left_out = [f"{len(part):,}: {reason}" for reason, part in first[first.split == "excluded"].groupby("reason")]
    left_out += cohort.words.left_out()
    suffix = ", first fold" if cohort.folds > 1 else ""
    sides = {
        f"Training{suffix}": first[first.split == "train"],
        f"Validation{suffix}": first[first.split == "validation"],
        cohort.side.capitalize() + ", all folds" * bool(suffix): rows[rows.split == "test"],
    }
    counted = {name: count(part) for name, part in sides.items() if len(part)}
    return {"listed": count(first), "left_out": left_out, "sides": counted}


def methods(cohort: CohortResults) -> str:
    """A paragraph for a paper."""
    design = cohort.design
    data = "seeded synthetic phantoms" if design.synthetic else DATASETS.get(design.source, "the user's own cohort")
    sentences = [f"The data were {data}, under the {design.protocol} protocol.", _how_split(cohort)]
    if cohort.descriptions:
        sentences.append(
            f"Checkpoints were selected by {cohort.task.headline[cohort.task.lead]} on validation patients, "
            "who took no part in fitting the weights."
        )
    sentences += [
        *cohort.words.methods,
        f"Scores are means over the seeds {', '.join(map(str, design.seeds))}, "
        f"with 95% percentile intervals from {design.resamples:,} "
        "bootstrap resamples of test patients. Paired differences used the same resamples, with Holm's correction.",
    ]
    return " ".join(sentences)


def _how_split(cohort: CohortResults) -> str:
    design = cohort.design
    if design.external:
        return "Every patient was a test patient."
    if by := design.split_by:
        if by.test_from is not None:
            return f"Patients were tested if their {by.column} was {by.test_from} or later, and trained on otherwise."
        return f"Each {by.column} was left out in turn, and patients were ranked only against others of their own."
    if design.reuses_split:
        how = "An earlier split was reused"
    elif cohort.folds == 1 and (cohort.manifest.split != "").any():
        how = "The cohort's given split was used"
    else:
        how = f"Patients were split at random within each class (seed {design.split_seed})"
    return how + (f", into {cohort.folds} folds whose test predictions were pooled." if cohort.folds > 1 else ".")
