"""From the scores of images to those of breasts and exams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oncobench.tasks.calibration import calibrate

BREAST = ["patient_id", "exam_id", "side"]
SCORES = ["probability", "prediction", "threshold"]


@dataclass
class BreastRule:
    """A breast's log-odds grow with the sum of what each view adds to the `prior` odds of a film."""

    prior: float
    slope: float
    intercept: float
    threshold: float

    def probability(self, films: pd.Series, breasts: pd.Series) -> pd.Series:
        """Each film's breast's probability, from the films' own."""
        evidence = (_odds(films.clip(1e-12, 1 - 1e-12)) - self.prior).groupby(breasts).transform("sum")
        return 1 / (1 + np.exp(-self.slope * evidence - self.intercept))


def _odds(probability: pd.Series | float) -> pd.Series:
    return np.log(probability / (1 - probability))


def fit_breast_rule(odds: np.ndarray, labels: np.ndarray, breasts: np.ndarray, prevalence: float) -> BreastRule:
    """From validation films' calibrated log-odds. Views are not independent, so their plain sum would be too sure."""
    prior = float(_odds(prevalence))
    films = pd.DataFrame({"evidence": odds - prior, "label": labels}).groupby(breasts)
    return BreastRule(prior, *calibrate(films.evidence.sum().to_numpy(), films.label.max().to_numpy(), prevalence))


def number_breasts(rows: pd.DataFrame) -> pd.Series:
    """The same number for the views of one breast. An image without a side stands alone."""
    names = rows.reindex(columns=BREAST).fillna("")
    return names.assign(alone=rows.sample_id.where(names.side == "", "")).groupby([*BREAST, "alone"]).ngroup()


def breast_scores(films: pd.DataFrame, breasts: pd.Series, rules: Sequence[BreastRule]) -> pd.DataFrame:
    """For each film, its breast's scores: by the mean of some folds' rules, or else as the mean of its views."""
    if rules:
        probability = pd.concat([rule.probability(films.probability, breasts) for rule in rules], axis=1).mean(axis=1)
        scores = probability.to_frame("probability").assign(threshold=np.mean([rule.threshold for rule in rules]))
    else:
        scores = films[["probability", "threshold"]].groupby(breasts).transform("mean")
    return _decided(scores)[SCORES].add_prefix("breast_")


def _decided(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(prediction=(scores.probability >= scores.threshold).astype("Int64"))


def breasts_and_exams(run: pd.DataFrame, tested: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A breast scores the mean of its views unless the model judges them together, and an exam its worse breast."""
    if "side" not in tested or (tested.side == "").any() or run.probability.isna().any():
        return
    if "breast_probability" in run:
        run = run.assign(probability=run.breast_probability, threshold=run.breast_threshold)
    images = run.merge(tested[["sample_id", "side", "exam_id"]])
    breasts = images.groupby(BREAST, as_index=False).agg(
        {"fold": "first", "label": "max", "probability": "mean", "threshold": "mean"}
    )
    exams = breasts.groupby(["patient_id", "exam_id"], as_index=False).agg(
        {"fold": "first", "label": "max", "probability": "max", "threshold": "mean"}
    )
    for name, table, finer in (("per breast", breasts, images), ("per exam", exams, breasts)):
        if len(table) < len(finer):
            yield name, _decided(table)
