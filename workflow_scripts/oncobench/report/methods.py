"""A Methods paragraph for a paper, from what the run's files record."""

from collections import defaultdict
from collections.abc import Iterator

from oncobench.errors import listed
from oncobench.report.results import CohortResults
from oncobench.storage.tables import read_csvs

CBIS_DDSM = "CBIS-DDSM (Sawyer-Lee et al. 2016, doi:10.7937/K9/TCIA.2016.7O02S9CY)"
MMIST = "MMIST-ccRCC (Mota et al. 2024, arXiv:2405.01658)"
DATASETS = {
    "cbis-ddsm": CBIS_DDSM,
    "cbis-ddsm-mass": f"the films with a mass in {CBIS_DDSM}",
    "cmmd": "CMMD (Cui et al. 2021, doi:10.7937/tcia.eqde-4b16)",
    "vindr-mammo": "VinDr-Mammo (Pham et al. 2022, doi:10.13026/br2v-7517), with BI-RADS 4 and 5 as positive",
    "mmist-ccrcc": MMIST,
    "mmist-ccrcc-survival": f"the TCGA patients of {MMIST}, with overall survival from Liu et al. 2018 "
    "(doi:10.1016/j.cell.2018.02.052)",
}


def methods(cohort: CohortResults) -> str:
    """It names only steps that ran."""
    design = cohort.design
    data = "seeded synthetic phantoms" if design.synthetic else DATASETS.get(design.source, f"the cohort {cohort.name}")
    sentences = [f"The data were {data}, under oncobench's {design.protocol} protocol.", _how_split(cohort)]
    sentences += [*cohort.words.methods(), *_how_chosen(cohort)]
    if cohort.predictions:
        several = max(map(len, cohort.predictions.values())) > 1
        seeds = f"Scores are means over the seeds {listed(design.seeds)}. " * several
        sentences.append(
            f"{seeds}Intervals are 95% percentile intervals from {design.resamples:,} resamples of patients."
        )
        sentences += cohort.task.methods
    if len(cohort.comparisons):
        sentences.append("Paired differences used the same resamples, with Holm's correction.")
    return " ".join(sentences)


def _how_split(cohort: CohortResults) -> str:
    design, sides = cohort.design, set(cohort.splits.split)
    if design.external:
        return f"Every patient was a test patient, for models trained on {listed(cohort.lenders)}."
    if by := design.split_by:
        if by.test_from is not None:
            return f"Patients were tested if their {by.column} was {by.test_from} or later, and trained on otherwise."
        return f"Each {by.column} was left out in turn, and patients were ranked only against others of their own."
    if sides <= {"train", "excluded"}:
        return "Every patient was a training patient."
    if design.reuses_split:
        how = "An earlier split was reused"
    elif cohort.folds == 1 and (cohort.manifest.split != "").any():
        how = "The cohort's given split was used"
    else:
        how = f"Patients were split at random within each outcome (seed {design.split_seed})"
    return how + (f", into {cohort.folds} folds whose test predictions were pooled." if cohort.folds > 1 else ".")


def _how_chosen(cohort: CohortResults) -> Iterator[str]:
    lead, ways = cohort.task.headline[cohort.task.lead], defaultdict(list)
    for name, seeds in cohort.descriptions.items():
        history = read_csvs(cohort.models[name].histories)
        if len(history):
            is_last = history.epoch.shift(-1, fill_value=1) == 1
            chosen = (history.selected[~is_last] == 1).any()
            ways[
                f"the epoch with the best {lead} on validation patients was kept"
                if chosen
                else "the last epoch was kept"
            ].append(name)
        if tuned := seeds[0].get("tuned"):
            ways[f"{listed(tuned[0])} had the best {lead} on each fold's validation patients"].append(name)
    for way, names in ways.items():
        yield f"For {listed(names)}, {way}."
