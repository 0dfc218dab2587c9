"""2,000 resamples of all survival metrics on 10,000 patients. The loop is timed on a few, and scaled up."""

import numpy as np
import pandas as pd
from sksurv import metrics
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from benchmarks.common import timed
from oncobench.evaluation.bootstrap import Resamples
from oncobench.tasks.survival import Survival

PATIENTS, COUNT, LOOPED = 10_000, 2000, 5
HORIZON, THRESHOLD = 1826.5, 0.3
NAMES = ["c_index", "c_index_uno", "auc", "brier", "ipa", "observed_expected", "calibration_slope", "net_benefit_0.3"]


def prepare(folder):
    rng = np.random.default_rng(0)
    score = rng.normal(size=PATIENTS)
    death = np.ceil(4000 * rng.exponential(size=PATIENTS) / np.exp(score))
    leaving = rng.integers(100, 4000, PATIENTS) + 0.25  # scikit-survival weighs a tie with an event differently
    risk = 1 - np.exp(-np.exp(score) * HORIZON / 4000)
    table = pd.DataFrame({"time": np.minimum(death, leaving), "event": (death < leaving) * 1, "risk_score": score})
    table = table.assign(probability=risk, prediction=(risk > 0.4) * 1, fold=0, horizon_days=HORIZON)
    table.rename_axis("patient_id").to_csv(folder / "run.csv")
    return "2,000 resamples of all survival metrics on 10,000 patients"


def observed(table):
    times, shares = kaplan_meier_estimator(table.event == 1, table.time)
    return 1 - shares[times <= HORIZON][-1]


def score(table):
    known, risk, treated = (
        Surv.from_arrays(table.event == 1, table.time),
        observed(table),
        table[table.probability > THRESHOLD],
    )
    brier, helped = metrics.brier_score(known, known, 1 - table.probability, HORIZON)[1][0], observed(treated)
    return [
        metrics.concordance_index_censored(table.event == 1, table.time, table.risk_score, tied_tol=0)[0],
        metrics.concordance_index_ipcw(known, known, table.risk_score, HORIZON, tied_tol=0)[0],
        metrics.cumulative_dynamic_auc(known, known, table.risk_score, HORIZON, tied_tol=0)[0][0],
        brier,
        1 - brier / (risk * (1 - risk)),
        risk / table.probability.mean(),
        CoxPHSurvivalAnalysis().fit(table[["risk_score"]], known).coef_[0],
        len(treated) / len(table) * (helped - (1 - helped) * THRESHOLD / (1 - THRESHOLD)),
    ]


def baseline(folder):
    table = pd.read_csv(folder / "run.csv")
    draws = Resamples(table.patient_id, COUNT, Survival()).counts.T[:LOOPED]
    seconds, found = timed(lambda: [score(table.loc[table.index.repeat(counts)]) for counts in draws])
    return seconds * COUNT / LOOPED, np.transpose(found)


def product(folder):
    table = pd.read_csv(folder / "run.csv")
    seconds, found = timed(
        lambda: Resamples(table.patient_id, COUNT, Survival()).estimate(table, (), [THRESHOLD], True)
    )
    return seconds, [found[name][:LOOPED] for name in NAMES]
