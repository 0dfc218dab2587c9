"""2,000 patient-level resamples of all classification metrics, on a test set of CBIS-DDSM's size."""

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks.common import timed
from oncobench.evaluation.bootstrap import Resamples
from oncobench.tasks.binary import Binary

COUNT = 2000
NAMES = ["auc", "average_precision", "brier", "f1", "sensitivity", "specificity", "bacc"]


def prepare(folder):
    rng = np.random.default_rng(0)
    labels = (rng.random(645) < 0.4).astype(int)
    scores = (0.3 * labels + 0.7 * rng.random(645)).round(3)
    table = pd.DataFrame(
        {"patient_id": np.arange(645) % 349, "label": labels, "probability": scores, "prediction": (scores >= 0.5) * 1}
    )
    table.to_csv(folder / "run.csv")
    return "2,000 bootstrap resamples of all metrics"


def baseline(folder):
    table = pd.read_csv(folder / "run.csv")
    columns = table[["label", "probability", "prediction"]].to_numpy()

    def score(counts):
        labels, scores, flagged = columns.repeat(counts, 0).T
        specificity, sensitivity = metrics.recall_score(labels, flagged, average=None)
        ranking = [
            measure(labels, scores)
            for measure in (metrics.roc_auc_score, metrics.average_precision_score, metrics.brier_score_loss)
        ]
        return [*ranking, metrics.f1_score(labels, flagged), sensitivity, specificity, (sensitivity + specificity) / 2]

    draws = Resamples(table.patient_id, COUNT, Binary()).counts[table.patient_id]
    return timed(lambda: np.transpose([score(counts) for counts in draws.T]))


def product(folder):
    table = pd.read_csv(folder / "run.csv")
    seconds, found = timed(lambda: Resamples(table.patient_id, COUNT, Binary()).estimate(table), 5)
    return seconds, [found[name] for name in NAMES]
