"""The report's sentences, and the counts behind its flow diagram."""

from pathlib import Path
from typing import Any

from oncobench.errors import some
from oncobench.report.results import CohortResults
from oncobench.report.tables import LEVEL
from oncobench.storage.tables import read_csvs

DATASETS = {
    "cbis-ddsm": "CBIS-DDSM (Sawyer-Lee et al. 2016, doi:10.7937/K9/TCIA.2016.7O02S9CY)",
    "cmmd": "CMMD (Cui et al. 2021, doi:10.7937/tcia.eqde-4b16)",
    "vindr-mammo": "VinDr-Mammo (Pham et al. 2022, doi:10.13026/br2v-7517), with BI-RADS 4 and 5 as positive",
    "mmist-ccrcc": "MMIST-ccRCC (Mota et al. 2024, arXiv:2405.01658)",
}


def summary(cohort: CohortResults) -> str:
    scored = [row for model in cohort.models if (row := cohort.row(model, "auc"))]
    if not scored:
        return "No model's test samples hold both classes, so none can be judged."
    # A model that was scored on some patients only is not in the race.
    size = max(row.n for row in scored)
    rivals = [row for row in scored if row.n == size]
    best = max(rivals, key=lambda row: row.mean)
    sentences = [
        f"Of {size:,} test {cohort.unit}, {best.positives:,} {'are malignant' if cohort.is_mammography else 'died'}.",
        f"{best.model} has {'the highest AUC,' if len(rivals) > 1 else 'an AUC of'} {best.mean:.2f} (95% "
        f"interval {best.ci_low:.2f} to {best.ci_high:.2f}).",
    ]
    if best.ci_low <= 0.5:
        sentences.append("That cannot be told apart from chance.")
    pairs = cohort.comparisons.query(
        "metric == 'auc' and n == @size and (model == @best.model or other == @best.model)"
    )
    others = pairs.other.where(pairs.model == best.model, pairs.model)
    for names, verb in (
        (others[pairs.p_holm < LEVEL], "is better than"),
        (others[pairs.p_holm >= LEVEL], "cannot be told apart from"),
    ):
        if len(names):
            sentences.append(f"It {verb} {some(names, 4)}.")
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
    if "phantoms" in cohort.keys:
        sentences.append("These scores are synthetic: they show that the workflow runs, and nothing about patients.")
    return " ".join(sentences)


def flow(cohort: CohortResults) -> dict[str, Any]:
    rows = cohort.splits.merge(cohort.manifest[["sample_id", "label"]])
    first = rows[rows.fold == 0]

    def count(part: Any) -> str:
        patients = f" of {part.patient_id.nunique():,} patients" if cohort.is_mammography else ""
        return f"{len(part):,} {cohort.unit}{patients}; {part.label.sum():,.0f} {cohort.classes[1]}"

    left_out = [f"{len(part):,}: {reason}" for reason, part in first[first.split == "excluded"].groupby("reason")]
    if cohort.vectors:
        scans = read_csvs(map(Path, cohort.vectors))
        reasons = scans.reason.mask((scans.tissue == "normal") & (not cohort.keys["normal_tissue"]), "normal tissue")
        left_out += [
            f"{number:,} scans, but not their patients: {reason}"
            for reason, number in reasons[reasons != ""].value_counts().items()
        ]
    suffix = ", first fold" if cohort.keys["folds"] > 1 else ""
    sides = {
        f"Training{suffix}": first[first.split == "train"],
        f"Validation{suffix}": first[first.split == "validation"],
        "Test" + ", all folds" * bool(suffix): rows[rows.split == "test"],
    }
    return {"listed": count(first), "left_out": left_out, "sides": {name: count(part) for name, part in sides.items()}}


def methods(cohort: CohortResults, config: dict[str, Any]) -> str:
    keys = cohort.keys
    data = "seeded synthetic phantoms" if "phantoms" in keys else DATASETS.get(keys["source"], "the user's own cohort")
    given = keys["folds"] == 1 and (cohort.manifest.split != "").any()
    split = (
        "The cohort's given split was used"
        if given
        else f"Patients were split at random, stratified by label (seed {keys['split_seed']})"
    )
    sentences = [
        f"The data were {data}, under the {keys['protocol']} protocol.",
        split + (f", into {keys['folds']} folds whose test predictions were pooled." if keys["folds"] > 1 else "."),
        "Checkpoints were selected by AUC on validation patients, who took no part in fitting the weights.",
    ]
    if cohort.is_mammography:
        sentences += [
            "Each breast was cropped and stretched to {} × {} pixels.".format(*keys["image_size"]),
            "Backbones were trained with the heads."
            if keys["finetune"]
            else "Backbones were frozen, and only the heads were trained.",
            "The benchmark's models and PEF-Coh are reimplemented after Pathak et al. 2024 (arXiv:2403.20260).",
        ]
    else:
        choice = {
            "mil": "selected by multiple-instance learning",
            "mean": "averaged",
            "given": "selected as the cohort lists",
        }[keys["selection"]]
        sentences += [
            f"Each modality's scans were {choice}.",
            "The fusion models are reimplemented after Mota et al. 2024 (arXiv:2405.01658).",
        ]
    sentences.append(
        f"Scores are means over the seeds {', '.join(map(str, config['seeds']))}, "
        f"with 95% percentile intervals from {config['resamples']:,} "
        "bootstrap resamples of test patients. Paired differences used the same resamples, with Holm's correction."
    )
    return " ".join(sentences)
