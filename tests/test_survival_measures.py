"""Survival metrics and Cox's model against scikit-survival, with ties and heavy censoring."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.optimize import approx_fprime
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_score, roc_auc_score
from sksurv import metrics
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from oncobench.evaluation.bootstrap import Resamples
from oncobench.tasks.binary import Binary
from oncobench.tasks.cox import RiskSets
from oncobench.tasks.survival import Survival

HORIZON = 12.5


def follow_up(seed, count=150, shared_days=True):
    """Whole days and rounded scores make ties. Without `shared_days`, no censoring falls on an event's day."""
    rng = np.random.default_rng(seed)
    score = rng.normal(size=count).round(seed % 3)
    death, leaving = (
        np.ceil(30 * rng.exponential(size=count) / np.exp(score)),
        rng.integers(1, [25, 80][seed % 2], count),
    )
    leaving = leaving + 0.25 * (not shared_days)
    risk = expit(score - 0.5)
    return pd.DataFrame(
        {"time": np.minimum(death, leaving), "event": (death <= leaving) * 1, "risk_score": score, "probability": risk}
    ).assign(patient_id=range(count), fold=0, horizon_days=HORIZON, prediction=(risk > 0.4) * 1)


def outcome(table):
    return Surv.from_arrays(table.event == 1, table.time)


def risk_by_horizon(table):
    times, shares = kaplan_meier_estimator(table.event == 1, table.time)
    return 1 - shares[times <= HORIZON][-1]


def resampled(table, seed):
    """Each resample as a table of its own, with the metrics that were found for it."""
    resamples = Resamples(table.patient_id, 2, Survival(), seed)
    found = resamples.estimate(table, thresholds=[0.3], slope=True)
    for draw, counts in enumerate(resamples.counts.T):
        yield table.loc[table.index.repeat(counts)], {name: values[draw] for name, values in found.items()}


@pytest.mark.parametrize("seed", range(12))
def test_metrics_without_weights_for_censoring(seed):
    for table, found in resampled(follow_up(seed), seed):
        treated, flagged = table[table.probability > 0.3], table.prediction == 1
        helped = risk_by_horizon(treated)
        expected = {
            "c_index": metrics.concordance_index_censored(table.event == 1, table.time, table.risk_score)[0],
            "calibration_slope": CoxPHSurvivalAnalysis().fit(table[["risk_score"]], outcome(table)).coef_[0],
            "observed_expected": risk_by_horizon(table) / table.probability.mean(),
            "ppv": risk_by_horizon(table[flagged]),
            "npv": 1 - risk_by_horizon(table[~flagged]),
            "net_benefit_0.3": len(treated) / len(table) * (helped - (1 - helped) * 0.3 / 0.7),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_metrics_that_are_weighted_for_censoring(seed):
    """scikit-survival takes the weight at an event's time, not just before, which is the same without shared days."""
    for table, found in resampled(follow_up(seed, shared_days=False), seed):
        known = outcome(table)
        briers = [
            metrics.brier_score(known, known, 1 - np.broadcast_to(risk, len(table)), HORIZON)[1][0]
            for risk in (table.probability, risk_by_horizon(table))
        ]
        expected = {
            "c_index_uno": metrics.concordance_index_ipcw(known, known, table.risk_score, HORIZON)[0],
            "auc": metrics.cumulative_dynamic_auc(known, known, table.risk_score, HORIZON)[0][0],
            "brier": briers[0],
            "ipa": 1 - briers[0] / briers[1],
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_an_event_comes_before_a_censoring_on_its_day():
    table = follow_up(0, 4).assign(time=[1, 1, 2, 20], event=[1, 0, 1, 0], probability=[0.9, 0.5, 0.6, 0.2])
    brier = Resamples(table.patient_id, 1, Survival()).estimate(table)["brier"][0]
    assert brier == pytest.approx((0.1**2 + 0.4**2 / (2 / 3) + 0.2**2 / (2 / 3)) / 4)


def test_scores_from_different_fits_are_never_compared():
    table = follow_up(1, 300).assign(fold=np.arange(300) % 3)
    resamples = Resamples(table.patient_id, 5, Survival(), folds=table.fold)
    assert (pd.DataFrame(resamples.counts).groupby(table.fold).sum() == 100).all(axis=None)
    plain, shifted = (
        resamples.estimate(table.assign(risk_score=table.risk_score + step * table.fold), slope=True) for step in (0, 8)
    )
    for name in ("c_index", "c_index_uno", "auc", "calibration_slope"):
        assert shifted[name] == pytest.approx(plain[name], abs=1e-5)
    pairs = [
        metrics.concordance_index_censored(own.event == 1, own.time, own.risk_score) for _, own in table.groupby("fold")
    ]
    right, wrong, tied = np.sum(pairs, 0)[1:4]
    assert (plain["c_index"][0], plain["pairs"][0]) == pytest.approx(
        ((right + tied / 2) / (right + wrong + tied), right + wrong + tied)
    )


def test_what_follow_up_cannot_tell_is_undefined():
    table = follow_up(0)
    short = Resamples(table.patient_id, 2, Survival()).estimate(table.assign(horizon_days=900))
    assert np.isnan([short[name] for name in ("auc", "brier", "observed_expected")]).all() and short["c_index"][0] > 0.6
    eventless = Resamples(table.patient_id, 2, Survival()).estimate(table.assign(event=0), slope=True)
    assert np.isnan([eventless["c_index"], eventless["calibration_slope"]]).all()


@pytest.mark.parametrize("seed", range(4))
def test_cox_fits_and_baselines(seed):
    table, rng = follow_up(seed), np.random.default_rng(seed + 9)
    columns, sets = np.c_[table.risk_score, rng.normal(size=(150, 3))], RiskSets(table.time, table.event.to_numpy())
    for penalty in (0, 20):
        expected = CoxPHSurvivalAnalysis(alpha=penalty, ties="efron").fit(columns, outcome(table)).coef_
        assert sets.fit(columns, penalty) == pytest.approx(expected, abs=1e-4)
    curvature = approx_fprime(expected, lambda point: sets.surprise(columns @ point)[1] @ columns)
    assert sets.information(columns, columns @ expected) == pytest.approx(curvature, abs=1e-3)
    table["time"] += rng.uniform(-0.1, 0.1, 150)
    untied, fitted = RiskSets(table.time, table.event.to_numpy()), CoxPHSurvivalAnalysis().fit(columns, outcome(table))
    assert np.exp(untied.log_hazard(fitted.predict(columns), HORIZON)) == pytest.approx(
        fitted.cum_baseline_hazard_(HORIZON)
    )
    lasso = CoxnetSurvivalAnalysis(alphas=[8 / 150], l1_ratio=1, tol=1e-12).fit(columns, outcome(table)).coef_[:, 0]
    assert untied.fit(columns, 8, lasso=True) == pytest.approx(lasso, abs=1e-3)
    batch = {name: torch.tensor(table[name].to_numpy()) for name in ("time", "event", "risk_score")}
    assert Survival().loss(batch["risk_score"], batch).sum() == pytest.approx(untied.surprise(columns[:, 0])[0])


@pytest.mark.parametrize("seed", range(4))
def test_the_calibration_and_decisions_of_a_binary_label(seed):
    whole = (
        follow_up(seed).drop(columns="risk_score").rename(columns={"event": "label"}).assign(fold=np.arange(150) % 2)
    )
    resamples = Resamples(whole.patient_id, 2, Binary(), seed, whole.fold)
    found = resamples.estimate(whole, thresholds=[0.3], slope=True)
    for draw, counts in enumerate(resamples.counts.T):
        table = whole.loc[whole.index.repeat(counts)]
        treated, folds = table.label[table.probability > 0.3], [own for _, own in table.groupby("fold")]
        expected = {
            "calibration_slope": LogisticRegression(C=np.inf, tol=1e-9)
            .fit(logit(table[["probability"]]), table.label)
            .coef_.item(),
            "ppv": precision_score(table.label, table.prediction),
            "npv": precision_score(table.label, table.prediction, pos_label=0),
            "observed_expected": table.label.sum() / table.probability.sum(),
            "net_benefit_0.3": (treated.sum() - (1 - treated).sum() * 0.3 / 0.7) / len(table),
            "auc": np.average(
                [roc_auc_score(own.label, own.probability) for own in folds],
                weights=[own.label.sum() * (1 - own.label).sum() for own in folds],
            ),
        }
        assert {name: found[name][draw] for name in expected} == pytest.approx(expected, abs=1e-4)
    separated = resamples.estimate(whole.assign(probability=0.1 + 0.8 * whole.label), slope=True)
    assert np.isnan(separated["calibration_slope"]).all()
