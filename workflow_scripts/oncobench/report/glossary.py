"""Each metric's title, and what it means. A table defines the columns that it shows."""

MEANINGS = {
    "Positive": "How many of the scored samples have the worse outcome.",
    "AUC": "The chance that a positive sample scores higher than a negative one. Guessing gives 0.5.",
    "F1": "The harmonic mean of sensitivity and PPV.",
    "Balanced accuracy": "The mean of sensitivity and specificity. Guessing gives 0.5.",
    "Sensitivity": "The share of positive samples that are called positive.",
    "Specificity": "The share of negative samples that are called negative.",
    "Specificity reached": "The specificity that this threshold really gives on the scored samples.",
    "Average precision": "The area under the curve of precision against recall. Guessing gives the share of positives.",
    "Published": "The figure that the named source reports.",
    "Harrell's C": "Of pairs in which one patient is known to have had the event first, the share ranked rightly.",
    "Uno's C": "The same up to the horizon, weighted so that it does not depend on how long patients were followed.",
    "AUC at the horizon": "The chance that a patient with the event by then outranks one without it.",
    "Brier score": "The mean squared error of the probabilities. Lower is better.",
    "Index of prediction accuracy": "The share by which the Brier score beats giving everyone the average risk.",
    "Observed / expected": "Outcomes that occurred, over those predicted. Above 1, risks are too low.",
    "Calibration slope": "It is 1 if risks are spread rightly, and below 1 if they are too extreme.",
    "PPV": "Among those at or over the model's threshold, the share with the outcome.",
    "NPV": "Among those under the model's threshold, the share without the outcome.",
    "Net benefit": "True positives per sample when treating above that risk, less false ones weighted by its odds.",
    "True positives": "Positive samples that are called positive. The other columns count likewise.",
    "IoU": "The overlap of a patch and a lesion over their union, for the best of the top 1, top 10 or all patches.",
    "DSC": "Twice the overlap of a patch and a lesion over the sum of their areas (Dice), likewise.",
    "Pointing game": "The share of images whose top patch is centred in a lesion's box.",
    "Drop, top removed": "The fall in the predicted outcome's probability without the top patches or tiles.",
    "Drop, random removed": "The same without as many random ones.",
    "Faithfulness": "The first drop less the second. Above 0, the highlighted tissue is what drove the prediction.",
    "Stability": "The IoU of the top patch with itself after a small shift and some noise.",
    "Agreement between seeds": "The IoU of the top patches of two trainings.",
    "Relevance": "The share of prototypes that lie on a lesion in any of their ten nearest images.",
    "Specialization": "The share of those ten that show the prototype's commonest type, shape, margin and so on.",
    "Uniqueness": "Distinct lesion categories per relevant prototype.",
    "Coverage": "The share of the cohort's lesion categories that have a prototype.",
    "Class-specific": "The share of prototypes that lean towards their category's usual label.",
    "Active prototypes": "Those with any weight.",
    "For, per image": "Prototypes that speak for the prediction.",
    "Against, per image": "Prototypes that speak against it.",
    "Making up 90% of a decision": "How many prototypes a reader must look at.",
    "Sparsity": "The share of weights that are zero.",
    "Abstentions": "The share of images on which no prototype is found.",
}
MARKS = {
    "lesion-supervised": "The model was shown the training patients' lesion boxes.",
    "schedule ×": "Its number of epochs was scaled by this factor.",
    "tuned": "Its settings were chosen among candidates, on validation patients.",
    "a column": "An existing score or rating. Its probabilities are calibrated on the training patients.",
    "external": "Another tool's predictions.",
}


def definitions(columns: list[str], first_column: str) -> dict[str, str]:
    """The terms with which the columns begin, and the marks beside the models' names."""
    matches = (
        [term for term in MEANINGS if f"{column} ".replace(":", " ").startswith(f"{term} ")] for column in columns
    )
    terms = {term: MEANINGS[term] for found in matches if (term := max(found, key=len, default=""))}
    return terms | {
        mark: meaning for mark, meaning in MARKS.items() if f"({mark}" in first_column or f", {mark}" in first_column
    }
