"""The report's tables on explanations. They have rows only for the models whose explanations were scored."""

from collections.abc import Iterator

from oncobench.cohorts.study import Table
from oncobench.report.results import CohortResults
from oncobench.report.tables import by_model

OVERLAPS = {
    f"{kind.lower()}{suffix}": f"{kind} {suffix.strip('_')}"
    for kind in ("IoU", "DSC")
    for suffix in ("1", "10", "_all")
}
COHERENCE = {
    "relevance": "Relevance",
    "test_relevance": "Relevance on test",
    **{f"specialization_{name}": f"Specialization: {name}" for name in ("type", "shape", "margin")},
    "test_specialization_margin": "Specialization: margin, on test",
    **{f"specialization_{name}": f"Specialization: {name}" for name in ("morphology", "distribution")},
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
    "deletion": "Drop, top removed",
    "random_deletion": "Drop, random removed",
    "faithfulness": "Faithfulness",
    "stability": "Stability",
    "seed_agreement": "Agreement between seeds",
}


def of(cohort: CohortResults) -> Iterator[Table]:
    """Every table that could apply."""
    gains = {name: name.removeprefix("gain_") for name in cohort.summary.metric if name.startswith("gain_")}
    note = (
        f"The fall in {cohort.task.headline[cohort.task.lead]} when the trained model must do without a modality, on "
        "the same resamples. Without clingen, which stands for the columns, every patient has their typical values."
    )
    yield Table("gains", "What each modality adds", note, by_model(cohort, gains))
    ranked_by = "true" if cohort.design.protocol == "published" else "predicted"
    note = f"Patches are ranked for the {ranked_by} class. Random ones lie anywhere on tissue."
    for name, heading, pattern, more in (
        ("localisation", "Localisation of each image's best-matched lesion", "{}", {"pointing": "Pointing game"}),
        ("every-lesion", "Localisation, averaged over each image's lesions", "{}_mean", {}),
        ("masks", "Localisation against pixel masks", "mask_{}", {}),
    ):
        metrics = more | {pattern.format(key): text for key, text in OVERLAPS.items()}
        yield Table(name, heading, note, by_model(cohort, metrics, chance=True))
    yield Table("faithfulness", "Faithfulness", cohort.words.probing, by_model(cohort, FAITHFULNESS))
    note = "From each prototype's ten nearest training images, or test images where that is said."
    yield Table("coherence", "Prototype quality (PEF-Coh)", note, by_model(cohort, COHERENCE))
    yield Table("compactness", "Compactness", "How much there is to read.", by_model(cohort, COMPACTNESS))
